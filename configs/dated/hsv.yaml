# yaml-language-server: $schema=../schema.json
# Three clocks, with and without dates, on the simulated HSV-1 analogue; run hsv-data.yaml first.
analysis: evidence
alignment: hsv-data/simulated.fasta
dates: hsv-data/simulated_dates.tsv
clock: [strict, uced, ucld]
coalescent: constant
use_dates: both
runs: 2
target_se: 0.3
