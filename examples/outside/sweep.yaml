# Models from elsewhere beside our own. First run `python their_model.py`, which makes its files.
sweep: outside
seeds: 5
data: [{dataset: toy-mixture, correlation: [none, tied]}]
model: {type: dense, layers: 0, latents: 6}
train: {steps: 1500, lr: 1e-2}
methods:
  hfs: {kl: {beta: 0.1}, hfs: {gamma: 0.3}}
  their encoder: {encoder: "their_model:load"}
  their codes: {codes: [codes-1.npz, codes-2.npz]}
  pca: {encoder: pca}
  ica: {encoder: ica}
  untrained: {encoder: untrained}
  factors: {encoder: factors}
metrics: [mcc, r2, reconstruction]
report: {score: [mcc, r2], statistic: mean-sd, baseline: ica}
