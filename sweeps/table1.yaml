# Table 1 of the paper, with the grids of its Table 6: 188 configurations x 14 settings x 10 seeds.
sweep: table1
seeds: 10
data:
  - {dataset: shapes3d, correlation: [none, pair1-v2, pairs2-v2, pairs3-v1, conf-v2]}
  - {dataset: dsprites, correlation: [none, pair1-v2, pairs2-v1, conf-v2]}
  - {dataset: mpi3d, correlation: [none, pair1-v2, pairs2-v2, pairs3-v1, conf-v2]}
model: {type: conv64, latents: 10}
train: {steps: 300_000, batch_size: 64, lr: 1e-4}
methods:
  beta-vae:
    kl: {beta: &betas [1, 2, 3, 4, 6, 8, 10, 12, 16]}
  hfs: &hfs-alone
    hfs: {gamma: [20, 40, 80, 100, 200, 400, 800, 1000, 2000, 4000]}
  beta-vae+hfs:
    - kl: {beta: *betas}
      hfs: {gamma: &gammas [30, 60, 100, 300, 600, 1000, 3000, 6000]}
    - *hfs-alone
  beta-tcvae:
    tc: {beta: *betas}
  beta-tcvae+hfs:
    - tc: {beta: *betas}
      hfs: {gamma: *gammas}
    - *hfs-alone
  factor-vae:
    kl: {beta: 1}
    adversarial_tc: {gamma: [2, 5, 10, 25, 50, 75, 100, 150]}
  annealed-vae:
    capacity: {c_max: [2, 5, 10, 25, 50, 75, 100, 150]}
metrics: [dci, mig]
resources: {gpu: 1, pack_size: auto}
report: {selection: oracle, statistic: median-quartiles} # as the paper does; table1-race.yaml chooses on other seeds
