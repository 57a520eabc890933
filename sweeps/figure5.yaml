# Figure 5: the temperatures of the soft form. See `temperatures` in the report.
# Unstated in the paper's text: the whole grid.
extends: table2.yaml
sweep: figure5
methods:
  - widest
  - mean
  - soft:
      hfs_soft: {gamma: [10, 100, 1000], tau1: &taus [0.001, 0.01, 0.1, 1, 10], tau2: *taus}
