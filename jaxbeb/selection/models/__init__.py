"""Codon models: their parameters, site classes, priors and tests. Plain arithmetic, with no JAX."""
