# yaml-language-server: $schema=../schema.json
# Two clocks and two coalescents on the simulated S. aureus analogue; run aureus-data.yaml first.
analysis: evidence
alignment: aureus-data/simulated.fasta
dates: aureus-data/simulated_dates.tsv
substitution: HKY
clock: [strict, ucld]
coalescent: [constant, skyline]
runs: 2
target_se: 0.3
