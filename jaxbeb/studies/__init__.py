"""Simulate many data sets, fit them and score the answers: studies and the parametric bootstrap."""
