# The study on real data (docs/study.md). The other specs here extend this one.
#
# Its questions and comparisons were fixed before it ran:
# 1. Which method recovers the factors? The score is MCC, or sparse probing where there is no MCC.
# 2. Whose probe holds? The same models are scored by DCI-I, with trees that are fitted under the
#    training correlation and tested under the reversed one (the specs in shift/).
# The main comparison of each is HFS minus beta-VAE. The second is HFS minus the rival that has the best
# mean. Both are means over the five datasets, with Student's 95% interval over the datasets.
sweep: study-hydraulic
seeds: 10
race: true
data:
  - dataset: hydraulic
    correlation: {name: tied, pairs: [[cooler, valve], [leak, accumulator]], sigma: 0.2, floor: 0.1}
model: {type: dense, layers: 0, latents: 10}
train: {steps: 3000}
methods:
  HFS: {kl: {beta: 0.1}, hfs: {gamma: {around: 0.2}}}
  standardised HFS: {kl: {beta: 0.1}, hfs_standardized: {gamma: {around: 1}}}
  beta-VAE: {kl: {beta: {around: 4}}}
  beta-TCVAE: {tc: {beta: {around: 8}}}
  IOSS: {kl: {beta: 0.1}, ioss: {gamma: {around: 25}}}
  QLAE:
    qlae: {weight: {around: 1, factor: 10, limits: [1e-4, 1e4]}}
    train: {optimizer: adamw, weight_decay: {around: 0.1, limits: [0.001, 30]}}
  Tripod: # the Hessian penalty needs a hidden layer; where the others are linear, Tripod may be too
    - tripod:
        multiinformation: &multiinformation {around: 1e-2, factor: 10, limits: [1e-6, 100]}
        hessian: {around: 1e-2, factor: 10, limits: [1e-6, 100]}
      model: {layers: 1}
    - tripod: {multiinformation: *multiinformation, hessian: 0}
  sparse autoencoder:
    top_k: {k: {around: 4, limits: [1, 16]}}
    model: {latents: {around: 64, limits: [16, 256]}}
  PCA: {encoder: pca, model: {latents: &components {around: 10, factor: 1.5, limits: [3, 52]}}}
  ICA: {encoder: ica, model: {latents: *components}}
metrics: [mcc]
report:
  score: mcc
  baseline: [beta-VAE, beta-TCVAE, IOSS, QLAE, Tripod, sparse autoencoder, PCA, ICA]
