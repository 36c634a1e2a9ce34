# yaml-language-server: $schema=schema.json
# Five genes in which a tenth of the sites are selected on one branch.
analysis: simulate
tree: "((A:0.2,B:0.3) #1:0.4,(C:0.2,D:0.1):0.2,E:0.5);"
model: A
parameters: {kappa: 3, p0: 0.7, p1: 0.2, omega0: 0.1, omega2: 8}
codons: 400
replicates: 5
seed: 1
