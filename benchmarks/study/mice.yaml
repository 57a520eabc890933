extends: hydraulic.yaml
sweep: study-mice
data:
  - dataset: mice-proteins
    correlation: {name: tied, pairs: [[genotype, behavior]], sigma: 0.2, floor: 0.1}
