# yaml-language-server: $schema=../schema.json
# BEB under M8 with the uniform and the triangle prior on p0.
analysis: fit
data: /usr/share/doc/paml/examples  # Debian's; elsewhere, give PAML's examples folder with --data
alignment: HIVenvSweden.txt
tree: HIVenvSweden.trees
models: [M8]
se: none
sweep:
  priors.p0: ["beta(1,1)", "beta(2,1)"]
