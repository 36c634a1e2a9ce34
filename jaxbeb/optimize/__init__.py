"""Maximisation, standard errors and profile intervals for any smooth log-likelihood. No biology."""
