# Tunes the study on vectors (docs/study.md), on data and seeds that vectors.yaml does not use.
# Every method has six tries in each cell. Where it has one weight, each is five times the last.
sweep: vectors-pilot
seeds: [100, 101, 102]
data:
  - dataset: toy-mixture
    name: linear, 4 factors
    seed: 100
    correlation: &four
      - none
      - {name: weak, pairs: &two-pairs [[s0, s1], [s2, s3]], sigma: 0.3, floor: 0.1}
      - {name: strong, pairs: *two-pairs, sigma: 0.1, floor: 0.1}
      - {name: no floor, pairs: *two-pairs, sigma: 0.1}
  - {dataset: toy-mixture, name: "mlp, 4 factors", seed: 100, mixing: mlp, correlation: *four}
  - dataset: toy-mixture
    name: linear, 8 factors
    seed: 100
    factors: 8
    rows: 500_000
    correlation: &eight
      - none
      - {name: weak, pairs: &four-pairs [[s0, s1], [s2, s3], [s4, s5], [s6, s7]], sigma: 0.3, floor: 0.1}
      - {name: strong, pairs: *four-pairs, sigma: 0.1, floor: 0.1}
      - {name: no floor, pairs: *four-pairs, sigma: 0.1}
  - {dataset: toy-mixture, name: "mlp, 8 factors", seed: 100, mixing: mlp, factors: 8, rows: 500_000, correlation: *eight}
model: {type: dense, latents: 10}
train: {steps: 2000, lr: 5e-3}
methods:
  beta-vae: {kl: {beta: {logspace: [0.08, 250, 6]}}}
  beta-tcvae: {tc: {beta: {logspace: [0.32, 1000, 6]}}}
  hfs: {kl: {beta: 0.1}, hfs: {gamma: &gammas {logspace: [0.008, 25, 6]}}}
  hfs-standardized: {kl: {beta: 0.1}, hfs_standardized: {gamma: *gammas}}
  ioss: {kl: {beta: 0.1}, ioss: {gamma: {logspace: [0.032, 100, 6]}, points: 400}}
  qlae: {qlae: {weight: [1, 10, 100]}, train: {optimizer: adamw, weight_decay: [0.03, 0.3], clip_value: 1}}
  tripod: {tripod: {multiinformation: [0.01, 0.1], hessian: [0.001, 0.01, 0.1]}}
  pca: {encoder: pca, model: {latents: &components [4, 5, 6, 8, 9, 10]}}
  ica: {encoder: ica, model: {latents: *components}}
metrics: {mcc: {train_samples: 5000}, udr: {}, hfs: {train_samples: 2000}}
report:
  selection: oracle # a pilot only chooses, so its seeds are the tuning seeds
  statistic: median-quartiles
  score: mcc
  rules: [udr, hfs-standardized]
  tolerance: 2
  note: The data are synthetic.
