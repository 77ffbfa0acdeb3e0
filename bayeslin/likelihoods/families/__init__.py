"""The families of likelihoods, one to a file."""
