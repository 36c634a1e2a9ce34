"""Clocks, coalescents, substitution models and their priors."""
