# What HFS does, in minutes: four factors are mixed linearly into 32 features, and a linear VAE has
# to find them. Under `tied`, training sees two pairs of them correlated. Scores are on independent ones.
sweep: demo
seeds: 10
data:
  - {dataset: toy-mixture, correlation: [none, tied]}
model: {type: dense, layers: 0, latents: 6}
train: {steps: 1500, lr: 1e-2}
methods: # three tries each, among them its best under either correlation in demo-pilot.yaml
  beta-vae: [{kl: {beta: [3, 10]}}, {kl: {beta: 100}, train: {lr: 3e-2}}]
  beta-tcvae: {tc: {beta: [3, 30, 100]}}
  hfs: {kl: {beta: 0.1}, hfs: {gamma: [0.03, 0.3, 3]}}
  hfs-standardized: {kl: {beta: 0.1}, hfs_standardized: {gamma: [0.1, 0.3, 1]}, train: {lr: 3e-2}}
metrics: {mcc: {train_samples: 5000}}
report:
  score: mcc
  selection: held-out-seeds
  lead: supports
  note: The data are synthetic.
