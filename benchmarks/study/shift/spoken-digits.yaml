extends: ../spoken-digits.yaml
sweep: shift-spoken-digits
tuned_on: study-spoken-digits
fit_on: training
evaluate_on:
  - {name: reversed, pairs: [[digit, speaker, inverted]], sigma: 0.1, floor: 0.1}
  - none
  - training
metrics: {dci: {train_samples: 1000}} # about as many labels as the other sets have
report: {score: dci_informativeness, lead: shift}
