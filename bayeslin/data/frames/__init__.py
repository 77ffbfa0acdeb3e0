"""Reads the columns of any frame or array, and checks their cells."""
