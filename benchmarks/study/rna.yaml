extends: hydraulic.yaml
sweep: study-rna
data:
  - dataset: rna-mixtures
    correlation: {name: tied, pairs: [[h1975, protocol], [h2228, amount]], sigma: 0.2, floor: 0.1}
model: {log_counts: true}
