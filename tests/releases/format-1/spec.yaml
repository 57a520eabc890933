sweep: kept
seeds: 2
data:
  - dataset: dots.npz
    size: 4
    correlation: {name: tied, pairs: [[x, y]], sigma: 0.5}
model: {type: mlp, width: 4, latents: 2}
train: {steps: 6, batch_size: 4, lr: 1e-3, keep_steps: [3]}
methods:
  beta-vae: {kl: {beta: 2}}
  beta-vae+hfs: {kl: {beta: 2}, hfs: {gamma: 3}}
  diverges: {kl: {beta: 1}, train: {lr: 1e30}}
  searched: {kl: {beta: {uniform: [1, 8]}}}
search: {budget: 2}
metrics: {mig: {train_samples: 40}}
resources: {gpu: 0, pack_size: 1}
report: {figures: false}
