"""Dated trees: the nucleotide likelihood, clocks and coalescents, their sampler, and marginal likelihoods."""
