# yaml-language-server: $schema=../schema.json
# An analogue of the HTLV-I tax gene, constructed by scripts/make_htlv_analogue.py. These are not real sequences.
analysis: fit
alignment: htlv-analogue.fasta
tree: htlv-analogue.nwk
models: [M0-null, M0, M1a, M2a, M7, M8]
checks: none  # the paper had none
branch_lengths: M0
sweep:
  priors.p0: ["beta(1,1)", "beta(2,1)"]
