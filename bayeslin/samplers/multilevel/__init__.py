"""The joint posterior of a model with group terms, by HMC in coordinates that have no funnel."""
