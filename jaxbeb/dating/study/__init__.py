"""Simulation studies of how well each estimator tells two models apart."""
