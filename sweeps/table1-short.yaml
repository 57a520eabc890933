# A dSprites column of Table 1, cut down to minutes on a CPU: the paper's images, network and seven
# methods, but one configuration each, two seeds, and 100 steps of 16 images. At the paper's weights,
# HFS would still hold the latents near zero after so few steps.
extends: table1.yaml
sweep: table1-short
seeds: 2
data: [{dataset: dsprites-drawn, correlation: pair1-v2}]
train: {steps: 100, batch_size: 16, lr: 1e-3}
methods:
  beta-vae: {kl: {beta: 4}}
  hfs: {hfs: {gamma: 1}}
  beta-vae+hfs: {kl: {beta: 4}, hfs: {gamma: 1}}
  beta-tcvae: {tc: {beta: 4}}
  beta-tcvae+hfs: {tc: {beta: 4}, hfs: {gamma: 1}}
  factor-vae: {kl: {beta: 1}, adversarial_tc: {gamma: 10}}
  annealed-vae: {capacity: {c_max: 25, ramp_steps: 33}}
metrics:
  dci: {train_samples: 1000, test_samples: 500}
  mig: {train_samples: 1000}
resources: {gpu: auto}
report:
  note: These models trained for seconds. Their scores say nothing about the paper's claims.
