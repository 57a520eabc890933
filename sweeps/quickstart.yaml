# A few minutes on two cores: every part of a sweep, on tiny models and stand-in data.
sweep: quickstart
seeds: 3
data:
  - {dataset: toy-rooms, size: 32, correlation: [none, pair1-v1]}
model: {type: conv32}
train: {steps: 600, batch_size: 32, lr: 2e-3}
methods:
  beta-vae: {kl: {beta: 4}}
  hfs: {hfs: {gamma: 3}}
  beta-vae+hfs: {kl: {beta: 4}, hfs: {gamma: 3}}
metrics:
  dci: {train_samples: 2000, test_samples: 1000}
  mig: {train_samples: 2000}
report:
  note: >-
    These models trained for seconds on stand-in data. The table shows what was measured, but it is
    far too short a run to test the paper's claim.
