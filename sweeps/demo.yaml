# What HFS does, in minutes. Four factors are mixed linearly into 32 features, and a linear VAE has
# to find them. Under `tied`, training sees two pairs of them correlated. Scores are on independent ones.
sweep: demo
seeds: 10
tuning_seeds: 2
data:
  - {dataset: toy-mixture, correlation: [none, tied]}
model: {type: dense, layers: 0, latents: 6}
train: {steps: 1500, lr: 1e-2}
methods: # each tries seven weights, over three orders of magnitude
  beta-vae: {kl: {beta: [0.3, 1, 3, 10, 30, 100, 300]}}
  beta-tcvae: {tc: {beta: [1, 3, 10, 30, 100, 300, 1000]}}
  hfs: {kl: {beta: 0.1}, hfs: {gamma: [0.01, 0.03, 0.1, 0.3, 1, 3, 10]}}
  hfs-standardized: {kl: {beta: 0.1}, hfs_standardized: {gamma: [0.01, 0.03, 0.1, 0.3, 1, 3, 10]}}
metrics: {mcc: {train_samples: 5000}}
report:
  score: mcc
  baseline: [beta-vae, beta-tcvae]
  lead: supports
  note: The data are synthetic.
