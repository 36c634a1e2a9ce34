# yaml-language-server: $schema=../schema.json
# Table 5. The paper does not print its trees: these have equal branches that add up to its length of 3.
analysis: study
simulate:
  tree_length: 3
  parameters: {kappa: 1}
  codons: 500
fit:
  models: [M1a, M2a, M7, M8]
  checks: none  # the paper had none
  codon_freq: Fequal
replicates: 100
seed: 1
sweep:
  scheme:
    "1":
      simulate.classes: [[1, 1]]
    2a:  # as in the paper's table
      simulate.classes: [[0.5, 0.5], [0.5, 1]]
    "4":
      simulate.classes: [[0.5, 1], [0.5, 1.5]]
    "6":
      simulate.classes: [[0.45, 0], [0.45, 1], [0.1, 5]]
      replicates: 50
    "7":
      simulate.classes:
        [[0.1, 0], [0.1, 0.2], [0.1, 0.3], [0.1, 0.4], [0.1, 0.5], [0.1, 0.7], [0.1, 0.8], [0.1, 1],
         [0.05, 2], [0.05, 3], [0.05, 4], [0.05, 5]]
    2a-text:  # as in its text
      simulate.classes: [[0.5, 0], [0.5, 1]]
  taxa:
    "5":
      simulate.tree: "(((A,B),C),D,E);"
    "30":
      simulate.tree: "((((t1,t2),(t3,(t4,t5))),((t6,t7),(t8,(t9,t10)))),(((t11,t12),(t13,(t14,t15))),((t16,t17),(t18,(t19,t20)))),(((t21,t22),(t23,(t24,t25))),((t26,t27),(t28,(t29,t30)))));"
