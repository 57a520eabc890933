# The seven methods of the paper's Table 1 on stand-in images, sized for a CPU (docs/study.md).
# Every method races six configurations. Two baselines have a seventh, as an end of their six won.
sweep: images
seeds: 6
race: true
tuning_seeds: 1
data:
  - {dataset: toy-rooms, size: 32, correlation: conf-v2}
model: {type: conv32}
train: {steps: 2000, batch_size: 64, lr: 2e-3}
methods:
  beta-vae: {kl: {beta: [0.1, 0.4, 1.00475, 2.52383, 6.33957, 15.9243, 40]}}
  hfs: {hfs: &hfs {gamma: {logspace: [0.25, 256, 6]}}}
  beta-vae+hfs: {kl: {beta: 2}, hfs: *hfs}
  beta-tcvae: {tc: {beta: {logspace: [1, 100, 6]}}}
  beta-tcvae+hfs: {tc: {beta: 4}, hfs: *hfs}
  factor-vae: # with a discriminator that is as small as the model
    kl: {beta: 1}
    adversarial_tc: {gamma: {logspace: [0.4, 97.2, 6]}, layers: 3, width: 256, lr: 1e-3}
  annealed-vae: # a quarter of the paper's pixels, so a quarter of its gamma
    capacity: {c_max: [2.5, 5, 10, 20, 40, 80, 160], gamma: 250, ramp_steps: 667}
metrics: {dci: {train_samples: 5000, test_samples: 2000}}
report:
  baseline: [beta-vae, beta-tcvae, factor-vae, annealed-vae]
  note: Small models, briefly trained on stand-in data. These are not Shapes3D results.
