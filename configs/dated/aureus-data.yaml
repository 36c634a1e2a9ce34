# yaml-language-server: $schema=../schema.json
# A simulated analogue of the Staphylococcus aureus alignment of Baele et al. (2012): 63 tips and 4,310 sites.
analysis: simulate_dated
out: aureus-data
seed: 1
tips: 63
period: [1982, 2007]
sites: 4310
clock: ucld
coalescent: skyline
skyline_sizes: [1, 1, 0.4, 0.1]
root_date: {mean: 1965}
substitution: {model: HKY, gamma_categories: 1, frequencies: [0.3, 0.2, 0.2, 0.3]}
parameters: {clock_rate: 0.001, ucld_sigma: 0.4, kappa: 4}
