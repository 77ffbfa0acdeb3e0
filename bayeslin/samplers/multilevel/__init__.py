"""Posteriors of models with group terms: with the effects integrated out, or by HMC on all."""
