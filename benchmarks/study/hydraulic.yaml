# The study on real data (docs/study.md). The other specs here extend this one.
# Every method races six configurations. Where it has one weight, each is five times the last.
sweep: study-hydraulic
seeds: 10
race: true
data:
  - dataset: hydraulic
    split: true
    correlation: {name: tied, pairs: [[cooler, valve], [leak, accumulator]], sigma: 0.2, floor: 0.1}
model: {type: dense, layers: 0, latents: 10}
train: {steps: 1500}
methods:
  HFS: {kl: {beta: 0.1}, hfs: {gamma: &gammas {logspace: [0.008, 25, 6]}}}
  standardised HFS: {kl: {beta: 0.1}, hfs_standardized: {gamma: *gammas}}
  beta-VAE: {kl: {beta: {logspace: [0.08, 250, 6]}}}
  beta-TCVAE: {tc: {beta: {logspace: [0.32, 1000, 6]}}}
  IOSS: {kl: {beta: 0.1}, ioss: {gamma: {logspace: [0.16, 500, 6]}, points: 1000}}
  QLAE: {qlae: {weight: [0.02, 0.4, 8]}, train: {optimizer: adamw, weight_decay: [0.03, 0.3]}}
  # A linear decoder has no Hessian to penalise.
  Tripod: {tripod: {multiinformation: {logspace: [3.2e-5, 0.1, 6]}, hessian: 0}}
  sparse autoencoder: {top_k: {k: [2, 8], auxiliary: 0}, model: {latents: [16, 64, 256]}}
  PCA: {encoder: pca, model: {latents: &components [3, 4, 6, 8, 10, 16]}}
  ICA: {encoder: ica, model: {latents: *components}}
metrics: [mcc, probing]
report:
  score: [mcc, probing]
  statistic: mean-sd
  baseline: [beta-VAE, beta-TCVAE, IOSS, QLAE, Tripod, sparse autoencoder, PCA, ICA]
