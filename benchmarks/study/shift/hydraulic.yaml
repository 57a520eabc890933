# The study's second question. It trains nothing: the models are those that ../hydraulic.yaml chose.
extends: ../hydraulic.yaml
sweep: shift-hydraulic
tuned_on: study-hydraulic
fit_on: training
evaluate_on:
  - {name: reversed, pairs: [[cooler, valve, inverted], [leak, accumulator, inverted]], sigma: 0.2, floor: 0.1}
  - none
  - training
metrics: [dci]
report: {score: dci_informativeness, lead: shift}
