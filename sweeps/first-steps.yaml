# Each later term beside an untrained encoder, on independent factors. QLAE and Tripod have two latents a factor.
sweep: first-steps
seeds: 5
data: [toy-mixture]
model: {type: dense, latents: 4}
train: {steps: 1500, lr: 5e-3}
methods:
  untrained: {encoder: untrained}
  kl alone: {kl: {beta: 0.1}}
  ioss: {kl: {beta: 0.1}, ioss: {gamma: [30, 100, 300], points: 400}}
  qlae: {qlae: {weight: 10}, model: {latents: 8}, train: {optimizer: adamw, weight_decay: 0.3, clip_value: 1}}
  tripod: {tripod: {multiinformation: 0.01, hessian: 0.01}, model: {latents: 8}}
  untrained 8: {encoder: untrained, model: {latents: 8}}
  few labels: {kl: {beta: 0.1}, few_labels: {gamma: 100}, train: {labels: 100}}
metrics: {mcc: {train_samples: 3000}}
report: {selection: oracle, statistic: median-quartiles, figures: false}
