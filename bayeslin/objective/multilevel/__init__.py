"""Models with group terms: eta = X w + Z u, where each level's effects u are normal about zero."""
