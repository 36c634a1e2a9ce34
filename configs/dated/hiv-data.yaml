# yaml-language-server: $schema=../schema.json
# A simulated analogue of the HIV-1 alignment of Baele et al. (2012): 162 tips, 997 sites, and a population that grew.
analysis: simulate_dated
out: hiv-data
seed: 1
tip_dates: [1959, 1960]
tips: 162
period: [1981, 2005]
sites: 997
coalescent: expansion
root_date: {mean: 1910}
substitution: {model: HKY, gamma_categories: 4, frequencies: [0.37, 0.18, 0.22, 0.23]}
parameters: {clock_rate: 0.001, kappa: 4, alpha: 0.4, growth_rate: 0.12, ancestral_proportion: 0.005}
