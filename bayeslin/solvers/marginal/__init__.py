"""Point estimates with the group effects integrated out: the marginal MLE, REML and the MAP."""
