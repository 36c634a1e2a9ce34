"""Simulate many genes, fit them and score the answers: studies and the parametric bootstrap."""
