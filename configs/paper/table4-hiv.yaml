# yaml-language-server: $schema=../schema.json
# Table 4, with the errors and grid posteriors in the text.
analysis: fit
data: /usr/share/doc/paml/examples  # Debian's; elsewhere, give PAML's examples folder with --data
alignment: HIVenvSweden.txt
tree: HIVenvSweden.trees
models: [M0, M1a, M2a, M7, M8]
checks: none  # the paper had none
