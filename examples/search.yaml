# Each method's weight is searched, with equal budgets, in about a minute:
#   hfsweep run examples/search.yaml --in-process
sweep: search
seeds: 3
data: [{dataset: toy-mixture, correlation: tied}]
model: {layers: 0, latents: 6}
train: {steps: 1200, lr: 2e-2}
methods:
  beta-vae: {kl: {beta: {loguniform: [0.1, 100]}}}
  hfs: {kl: {beta: 0.1}, hfs: {gamma: {loguniform: [0.003, 30]}}}
metrics: {mcc: {train_samples: 2000}}
search: {budget: 9, prune_from_step: 400}
