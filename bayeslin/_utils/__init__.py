"""Plumbing that knows nothing of models: argument checks, threads, files and printed tables."""
