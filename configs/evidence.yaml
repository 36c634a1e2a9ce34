# yaml-language-server: $schema=schema.json
# Two clocks and two coalescents. The sequences were simulated with `analysis: simulate_dated`, under a strict clock of
# 0.001 and growth of 0.1 a year; their names end in their dates.
analysis: evidence
alignment: evidence.fasta
dates_from_names: true
clock: [strict, ucld]
coalescent: [constant, exponential]
priors:
  clock_rate: {lognormal: {mu: -7, sigma: 1.5}}
