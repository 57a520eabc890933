# Finds the range of weights for study.yaml, on a seed that the study does not use.
sweep: study-pilot
seeds: [100]
data:
  - {dataset: toy-rooms, size: 32, correlation: pair1-v1}
model: {type: conv32}
train: {steps: 4000, batch_size: 64, lr: 2e-3, keep_steps: [2000]}
methods:
  beta-vae: {kl: {beta: [2, 8, 32]}}
  hfs: {hfs: {gamma: [1, 10, 100]}}
  beta-vae+hfs: {kl: {beta: [2, 8]}, hfs: {gamma: [1, 10, 100]}}
metrics: [dci, mig, hfs, active_units]
report: {selection: oracle, statistic: median-quartiles} # a pilot only chooses, so its seeds are the tuning seeds
