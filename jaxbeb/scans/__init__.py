"""Fit thousands of genes on a Dask cluster, and correct their tests for one another."""
