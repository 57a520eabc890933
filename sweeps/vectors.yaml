# The study on vectors (docs/study.md). Run vectors-pilot first: each cell keeps the weights chosen there.
# The mixings and the seeds are new.
extends: vectors-pilot.yaml
sweep: vectors
tuned_on: vectors-pilot
seeds: 10
data:
  - dataset: toy-mixture
    name: linear, 4 factors
    correlation: &four
      - none
      - {name: weak, pairs: &two-pairs [[s0, s1], [s2, s3]], sigma: 0.3, floor: 0.1}
      - {name: strong, pairs: *two-pairs, sigma: 0.1, floor: 0.1}
      - {name: no floor, pairs: *two-pairs, sigma: 0.1}
  - {dataset: toy-mixture, name: "mlp, 4 factors", mixing: mlp, correlation: *four}
  - dataset: toy-mixture
    name: linear, 8 factors
    factors: 8
    rows: 500_000
    correlation: &eight
      - none
      - {name: weak, pairs: &four-pairs [[s0, s1], [s2, s3], [s4, s5], [s6, s7]], sigma: 0.3, floor: 0.1}
      - {name: strong, pairs: *four-pairs, sigma: 0.1, floor: 0.1}
      - {name: no floor, pairs: *four-pairs, sigma: 0.1}
  - {dataset: toy-mixture, name: "mlp, 8 factors", mixing: mlp, factors: 8, rows: 500_000, correlation: *eight}
metrics: {mcc: {train_samples: 5000}}
report:
  baseline: [beta-vae, beta-tcvae, ioss, qlae, tripod, pca, ica]
  pooled: true
  rules: []
  tolerance: null
  lead: overview
