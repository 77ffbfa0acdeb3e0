"""How well a model fits its training rows: R², the deviance, the ICC and the concordance."""
