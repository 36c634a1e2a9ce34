analysis: scan
folder: genes
models: [M1a, M2a]
se: none
grid_size: 2
