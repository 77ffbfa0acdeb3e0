"""Rows that stay in Dask partitions."""
