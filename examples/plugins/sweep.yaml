# A dataset, a model, a loss and a metric, each from a file beside this one.
sweep: plugins
seeds: 2
tuning_seeds: 2
data:
  - dataset: own_data:Spots
    correlation: [none, {name: diagonal, pairs: [[x, y]], sigma: 0.2}]
model: {type: "own_model:Residual", latents: 4}
train: {steps: 300, batch_size: 32, lr: 3e-3}
methods:
  beta-vae: {kl: {beta: 2}}
  decorrelated: {kl: {beta: 2}, "own_loss:Decorrelate": {weight: [1, 10]}}
  anchored: {kl: {beta: 2}, "own_supervised:Anchor": {warmup_steps: 100}, train: {labels: 50}}
metrics: {"own_metric:BestCorrelation": {train_samples: 500}}
resources: {pack_size: 4}
