"""Checks that an estimate exists and is unique, and that a posterior is proper."""
