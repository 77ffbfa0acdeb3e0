"""Plumbing that knows nothing of models: argument checks, threads and printed tables."""
