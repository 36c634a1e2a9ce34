analysis: scan
folder: genes
tree: species.nwk
models: [M1a, M2a]
se: none
grid_size: 3
