# yaml-language-server: $schema=../schema.json
# Five coalescents on the simulated HIV-1 analogue; run hiv-data.yaml first. Add ps and ss to the estimators to
# compare all those of Baele et al. (2012), at many times the cost.
analysis: evidence
alignment: hiv-data/simulated.fasta
dates: hiv-data/simulated_dates.tsv
coalescent: [constant, exponential, expansion, logistic, skyline]
runs: 2
target_se: 0.3
