# Table 5: every correlation setting. The paper says "at least 6 seeds"; Table 1's cells have 10.
extends: table1.yaml
sweep: table5
data:
  - {dataset: shapes3d, correlation: all}
  - {dataset: mpi3d, correlation: all}
  - {dataset: dsprites, correlation: all}
methods: [beta-vae, hfs, beta-vae+hfs, beta-tcvae, factor-vae, annealed-vae]
report: {published: table5}
