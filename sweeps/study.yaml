# HFS on stand-in images, sized for two CPU cores. images.yaml is the fuller comparison.
# Each method has the weights that did best in study-pilot.yaml, so nothing is chosen on these seeds.
sweep: study
seeds: 5
data:
  - {dataset: toy-rooms, size: 32, correlation: [none, pair1-v1, conf-v2]}
model: {type: conv32}
train: {steps: 3000, batch_size: 64, lr: 2e-3}
methods:
  beta-vae: {kl: {beta: 8}}
  hfs: {hfs: {gamma: 100}}
  beta-vae+hfs: {kl: {beta: 2}, hfs: {gamma: 1}}
metrics: [dci, mig, hfs, active_units]
report:
  note: Small models, briefly trained on stand-in data. These are not Shapes3D results.
