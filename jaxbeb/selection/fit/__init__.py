"""Maximum-likelihood fits with a checked optimum, and their errors, intervals and tests."""
