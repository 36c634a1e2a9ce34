"""Which sites are selected: naive and Bayes empirical Bayes."""
