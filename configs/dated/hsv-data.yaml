# yaml-language-server: $schema=../schema.json
# A simulated analogue of the HSV-1 alignment of Baele et al. (2012): 84 tips, 1,135 sites, and little temporal signal.
analysis: simulate_dated
out: hsv-data
seed: 1
tips: 84
period: [1981, 2008]
sites: 1135
clock: ucld
root_date: {mean: 1700}
substitution: {model: HKY, gamma_categories: 4, frequencies: [0.17, 0.35, 0.32, 0.16]}
parameters: {clock_rate: 0.00003, ucld_sigma: 0.5, kappa: 4, alpha: 0.3}
