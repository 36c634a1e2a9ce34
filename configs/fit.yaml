# yaml-language-server: $schema=schema.json
# Site tests on the bundled gene, at two grid sizes and under two frequency models.
analysis: fit
alignment: ../jaxbeb/example/gene.fasta
tree: ../jaxbeb/example/gene.nwk
models: [M1a, M2a]
sweep:
  grid_size: [10, 20]
  codon_freq: [F3x4, F1x4]
