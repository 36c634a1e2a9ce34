# yaml-language-server: $schema=../schema.json
# Figure 2: data simulated from M2a's prior, and analysed under the true model and branch lengths.
# The paper does not say how many replicates it ran.
analysis: study
simulate:
  tree: "(((A:0.1,B:0.2):0.12,C:0.3):0.123,D:0.4,E:0.5);"
  model: M2a
  from_prior: true
  parameters: {kappa: 1}
  codons: 1000
fit:
  models: [M2a]
  codon_freq: Fequal
  branch_lengths: fixed
replicates: 1000
cutoff: 0.9
seed: 1
