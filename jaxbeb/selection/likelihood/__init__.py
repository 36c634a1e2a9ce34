"""From rate matrices, through a matrix for each branch and pruning, to the likelihood of a mixture."""
