"""Turns a formula and a frame into columns, through an allowlist of operations."""
