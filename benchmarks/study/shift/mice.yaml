extends: ../mice.yaml
sweep: shift-mice
tuned_on: study-mice
fit_on: training
evaluate_on:
  - {name: reversed, pairs: [[genotype, behavior, inverted]], sigma: 0.2, floor: 0.1}
  - none
  - training
metrics: [dci]
report: {score: dci_informativeness, lead: shift}
