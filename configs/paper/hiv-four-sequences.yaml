# yaml-language-server: $schema=../schema.json
# The first four HIV sequences alone.
analysis: fit
data: /usr/share/doc/paml/examples  # Debian's; elsewhere, give PAML's examples folder with --data
alignment: HIVenvSweden4s.txt
tree: HIVenvSweden4s.trees
models: [M1a, M2a, M7, M8]
checks: none  # the paper had none
