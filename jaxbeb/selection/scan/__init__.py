"""Fit thousands of genes, and correct their tests for one another."""
