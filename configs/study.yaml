# yaml-language-server: $schema=schema.json
# The power to find 5% of sites at omega = 4, with 6 or 20 sequences.
analysis: study
simulate:
  classes: [[0.7, 0.1], [0.25, 1], [0.05, 4]]
  codons: 300
fit:
  models: [M1a, M2a]
replicates: 20
seed: 1
sweep:
  simulate.tips: [6, 20]
