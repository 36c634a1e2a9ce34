"""The largest alignment that is read or simulated."""

MAX_SEQUENCES = 20_000
MAX_CODONS = 200_000
