"""Comparisons of clock and demographic models on dated trees, by marginal likelihood."""
