extends: ../digits.yaml
sweep: shift-digits
tuned_on: study-digits
fit_on: training
evaluate_on:
  - {name: reversed, pairs: [[thickness, slant, inverted]], sigma: 0.05, floor: 0.01}
  - none
  - training
metrics: {dci: {train_samples: 1000}} # about as many labels as the other sets have
report: {score: dci_informativeness, lead: shift}
