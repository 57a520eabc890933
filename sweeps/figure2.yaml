# Figure 2: training on one correlation and scoring on another. See `transfer` in the report.
# Unstated in the paper's text: which settings are on the axes; here all of Shapes3D's.
extends: table1.yaml
sweep: figure2
data:
  - {dataset: shapes3d, correlation: all}
methods: [beta-vae, beta-vae+hfs]
evaluate_on: all
metrics: [dci]
report: {selection: per-seed, published: table5}
