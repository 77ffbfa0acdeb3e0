"""The search for the best subset of the columns, under the L0 prior."""
