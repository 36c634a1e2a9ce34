# Written by jaxbeb. `jaxbeb run` on this file repeats the analysis.
analysis: study
simulate:
  tree: ((a:0.5,b:0.7):0.4,c:0.8,d:0.6);
  tips: null
  tree_length: null
  foreground: []
  foreground_clade: []
  model: M2a
  classes: null
  from_fit: null
  parameters: {}
  from_prior: true
  priors: {}
  codons: 12
  frequencies: null
  genetic_code: null
fit:
  models: [M1a, M2a]
  codon_freq: F3x4
  estimate_freq: false
  branch_lengths: estimate
  fix: {}
  start: {}
  grid_size: 2
  priors: {}
  beb_lengths: prior
replicates: 2
cutoff: 0.95
alpha: 0.05
batched: null
seed: 1
