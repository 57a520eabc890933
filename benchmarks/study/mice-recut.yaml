# The mice in other folds, to see whether the study's verdicts hold.
extends: mice.yaml
sweep: study-mice-recut
data:
  - dataset: mice-proteins
    fold_seed: 1
    correlation: {name: tied, pairs: [[genotype, behavior]], sigma: 0.2, floor: 0.1}
