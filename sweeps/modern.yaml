# Later methods beside beta-TCVAE and both forms of HFS, on the paper's Shapes3D settings.
# Each has nine configurations. The later ones lie around their authors' settings; none is tuned here.
extends: table1.yaml
sweep: modern
data:
  - {dataset: shapes3d, correlation: [none, pair1-v2, pairs2-v2, pairs3-v1, conf-v2]}
methods:
  beta-tcvae: {tc: {beta: [1, 2, 3, 4, 6, 8, 10, 12, 16]}}
  hfs: {hfs: {gamma: {logspace: [20, 5120, 9]}}}
  hfs-standardized: {kl: {beta: 1}, hfs_standardized: {gamma: {logspace: [0.1, 1000, 9]}}}
  ioss: {kl: {beta: 1}, ioss: {gamma: {logspace: [1, 1e4, 9]}}}
  qlae:
    qlae: {weight: [0.001, 0.01, 0.1]}
    model: {latents: 12}
    train: {batch_size: 128, lr: 1e-3, optimizer: adamw, weight_decay: [0.01, 0.1, 1], clip_value: 1}
  tripod:
    tripod: {multiinformation: [1e-5, 1e-4, 1e-3], hessian: [1e-3, 1e-2, 1e-1]}
    model: {latents: 12}
    train: {lr: 2e-4}
metrics: [infomec, dci]
report: {score: info_modularity, selection: tuning-seeds}
