"""What modifies any family that it suits: censoring, truncation, extra zeros and links."""
