# yaml-language-server: $schema=../schema.json
# After the simulations of Baele et al. (2012). Their 60 HIV-1 dates, substitution model and priors are not given in
# the authors' slides, so those here are ours. For a shorter run: --set replicates=10
analysis: evidence_study
replicates: 100
seed: 2012
simulate:
  tip_dates: [1959, 1960]
  tips: 60
  period: [1981, 2004]
  sites: 1000
  root_date: {mean: 1910, sd: 10}
  substitution: {model: HKY, gamma_categories: 1, frequencies: [0.37, 0.18, 0.22, 0.23]}
  parameters: {clock_rate: 0.001, kappa: 4}
scenarios:
  constant: {coalescent: constant}
  growth 0.01: {coalescent: exponential, parameters: {growth_rate: 0.01}}
  growth 0.025: {coalescent: exponential, parameters: {growth_rate: 0.025}}
  growth 0.05: {coalescent: exponential, parameters: {growth_rate: 0.05}}
  growth 0.10: {coalescent: exponential, parameters: {growth_rate: 0.10}}
evidence:
  coalescent: [constant, exponential]
  substitution: HKY
  priors:
    clock_rate: {lognormal: {mu: -7, sigma: 1}}
    pop_size: {lognormal: {mu: 6, sigma: 2}}
    growth_rate: {exponential: {mean: 0.05}}
  estimators: [hme, shme, aicm, ps, ss, gss]
  runs: 1
  target_ess: 200
  path_se: 0.5
