# Finds the rate and the ranges of weights for demo.yaml, on data and seeds that the demo does not use.
# Every method gets sixteen tries: eight weights at two rates.
extends: demo.yaml
sweep: demo-pilot
seeds: [100, 101, 102]
tuning_seeds: null
data:
  - {dataset: toy-mixture, seed: 100, name: mixture 100, correlation: [none, tied]}
  - {dataset: toy-mixture, seed: 101, name: mixture 101, correlation: [none, tied]}
train: {lr: [1e-2, 3e-2]}
methods:
  beta-vae: {kl: {beta: [0.1, 0.3, 1, 3, 10, 30, 100, 300]}}
  beta-tcvae: {tc: {beta: [0.3, 1, 3, 10, 30, 100, 300, 1000]}}
  hfs: {kl: {beta: 0.1}, hfs: {gamma: &gammas [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30]}}
  hfs-standardized: {kl: {beta: 0.1}, hfs_standardized: {gamma: *gammas}}
report: {selection: oracle, note: ""}
