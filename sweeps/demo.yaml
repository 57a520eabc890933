# What HFS does, in minutes. Four factors are mixed linearly into 32 features, and a linear VAE has
# to find them. Under `tied`, training sees two pairs of them correlated. Scores are on independent ones.
sweep: demo
seeds: 10
tuning_seeds: 2
data:
  - {dataset: toy-mixture, correlation: [none, tied]}
model: {type: dense, layers: 0, latents: 6}
train: {steps: 1500, lr: 1e-2}
methods: # each grid grows until its best weight lies inside
  beta-vae: {kl: {beta: {around: 4}}}
  beta-tcvae: {tc: {beta: {around: 8}}}
  hfs: {kl: {beta: 0.1}, hfs: {gamma: {around: 1}}}
  hfs-standardized: {kl: {beta: 0.1}, hfs_standardized: {gamma: {around: 1}}}
metrics: {mcc: {train_samples: 5000}}
report:
  score: mcc
  baseline: [beta-vae, beta-tcvae]
  lead: supports
  note: The data are synthetic.
