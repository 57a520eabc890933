extends: ../mice-recut.yaml
sweep: shift-mice-recut
tuned_on: study-mice-recut
fit_on: training
evaluate_on:
  - {name: reversed, pairs: [[genotype, behavior, inverted]], sigma: 0.2, floor: 0.1}
  - none
  - training
metrics: [dci]
report: {score: dci_informativeness, lead: shift}
