extends: ../rna.yaml
sweep: shift-rna
tuned_on: study-rna
fit_on: training
evaluate_on:
  - {name: reversed, pairs: [[h1975, protocol, inverted], [h2228, amount, inverted]], sigma: 0.2, floor: 0.1}
  - none
  - training
metrics: [dci]
report: {score: dci_informativeness, lead: shift}
