# Other objectives and models beside the paper's. The grids are starting points, not tuned values.
extends: table1.yaml
sweep: baselines
seeds: 5
data:
  - {dataset: shapes3d, correlation: [none, pair1-v2]}
methods:
  - beta-vae
  - beta-vae+hfs
  - iwae: {iwae: {samples: 5}}
    renyi: {renyi: {samples: 5, alpha: [-1, 0.5]}}
    gaussian: {gaussian: {sigma: 0.1}, kl: {beta: [1, 4, 16]}}
    dip-vae-i: {kl: {beta: 1}, dip: {variant: I, off_diagonal: [1, 5, 20], diagonal: 50}}
    dip-vae-ii: &dip {kl: {beta: 1}, dip: {variant: II, off_diagonal: [1, 5, 20], diagonal: 5}}
    dip-vae-ii+hfs: {<<: *dip, hfs: {gamma: 100}}
    ada-gvae: {ada_gvae: {beta: [1, 4, 16]}}
    ada-mlvae: {ada_mlvae: {beta: [1, 4, 16], doubled: true}}
    vq-vae: {vq: {}, model: {type: vq, levels: 1}}
    vq-vae-2: {vq: {}, model: {type: vq, levels: 2}}
    mlp: {kl: {beta: 4}, model: mlp}
    burgess: {kl: {beta: 4}, model: burgess}
    broadcast: {kl: {beta: 4}, model: broadcast}
metrics: [dci, mig, reconstruction]
report: {selection: tuning-seeds}
