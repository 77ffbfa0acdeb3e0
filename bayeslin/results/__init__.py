"""What the verbs return: point fits, posteriors and comparisons."""
