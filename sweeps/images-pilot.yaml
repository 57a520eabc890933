# Tunes the study on images (docs/study.md), on a seed that images.yaml does not use. Five tries each.
sweep: images-pilot
seeds: [100]
data:
  - {dataset: toy-rooms, size: 32, correlation: [none, conf-v2]}
model: {type: conv32}
train: {steps: 2000, batch_size: 64, lr: 2e-3}
methods:
  beta-vae: {kl: {beta: {logspace: [1, 16, 5]}}}
  hfs: {hfs: {gamma: {logspace: [4, 1024, 5]}}}
  hfs-standardized: {kl: {beta: 0.2}, hfs_standardized: {gamma: {logspace: [0.1, 25.6, 5]}}}
metrics: {dci: {train_samples: 5000, test_samples: 2000}}
report:
  selection: oracle # a pilot only chooses, so its seeds are the tuning seeds
  statistic: median-quartiles
  note: Small models, briefly trained on stand-in data. These are not Shapes3D results.
