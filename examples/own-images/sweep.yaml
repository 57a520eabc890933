sweep: plants
seeds: 2
data:
  - dataset: plants # a folder of images with labels.csv, beside this file
    size: 32
    correlation:
      - {name: hues, pairs: [[leaf_hue, pot_hue]], sigma: 0.2}
      - {name: no-tall-round, holdout: {pot: round, height: {min: 40}}}
evaluate_on: [none, held-out]
model: {type: conv32}
train: {steps: 200, batch_size: 32, lr: 2e-3}
methods:
  beta-vae: {kl: {beta: 2}}
  beta-vae+hfs: {kl: {beta: 2}, hfs: {gamma: 1}}
metrics: {dci: {train_samples: 500, test_samples: 250}}
