"""The largest alignment that is read or simulated."""

MAX_SEQUENCES = 20_000
MAX_CODONS = 200_000
MAX_DATED_TIPS = 3_000  # a sweep of the sampler grows with the square of the number
