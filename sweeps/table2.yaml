# Table 2: other forms of the Hausdorff term.
# Unstated in the paper: which one-pair and three-pair settings (these match its numbers best),
# and the probabilistic form's temperature.
extends: table1.yaml
sweep: table2
seeds: 6
data:
  - {dataset: shapes3d, correlation: [none, pair1-v1, pairs3-v1]}
methods:
  widest: {hfs: {gamma: &gammas [1, 3, 10, 30, 100, 300, 1000, 3000, 10000]}}
  mean: {hfs_mean: {gamma: *gammas}}
  probabilistic: {hfs_probabilistic: {gamma: *gammas, tau: 0.01}}
  subsampled-80: {hfs_subsampled: {gamma: *gammas, points: 80}}
  subsampled-800: {hfs_subsampled: {gamma: *gammas, points: 800}}
  subsampled-8k: {hfs_subsampled: {gamma: *gammas, points: 8_000}}
  subsampled-80k: {hfs_subsampled: {gamma: *gammas, points: 80_000}}
  subsampled-800k: {hfs_subsampled: {gamma: *gammas, points: 800_000}}
