"""Estimators of the marginal likelihood, and the paths that feed them."""
