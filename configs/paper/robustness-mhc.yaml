# yaml-language-server: $schema=../schema.json
# BEB under M8 with a finer grid and with other priors, one change at a time.
analysis: fit
data: /usr/share/doc/paml/examples  # Debian's; elsewhere, give PAML's examples folder with --data
alignment: bigmhc.phy
tree: bigmhc.trees
models: [M8]
branch_lengths: fixed
se: none
sweep:
  change:
    none:
    d = 20: {grid_size: 20}
    triangle prior: {priors.p0: "beta(2,1)"}
    U(1,21): {priors.omega_s: "uniform(1,21)"}
