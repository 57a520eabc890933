# SlowVAE against beta-VAE on factors that move in time, and on the same rows in a random order
# (docs/methods.md). Each method tunes one weight, on a grid that grows from its usual value.
sweep: sequences
seeds: 10
tuning_seeds: 3
data:
  - {dataset: toy-mixture, name: moving, mixing: mlp, motion: 0.05}
  - {dataset: toy-mixture, name: shuffled, mixing: mlp, motion: 0.05, shuffled: true}
model: {type: dense, latents: 10}
train: {steps: 5000, lr: 5e-3}
methods:
  beta-vae: {kl: {beta: {around: 4}}}
  slow-vae: {slow_vae: {gamma: {around: 10}}}
metrics: {mcc: {train_samples: 5000}}
report: {baseline: beta-vae, note: The data are synthetic.}
