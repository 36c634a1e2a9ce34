# yaml-language-server: $schema=../schema.json
# Table 3, with the errors and grid posteriors in the text. The tree holds the paper's M0 branch lengths.
analysis: fit
data: /usr/share/doc/paml/examples  # Debian's; elsewhere, give PAML's examples folder with --data
alignment: bigmhc.phy
tree: bigmhc.trees
models: [M0, M1a, M2a, M7, M8]
checks: none  # the paper had none
branch_lengths: fixed
