# What a spec gets that gives no settings (docs/defaults.md).
sweep: defaults
seeds: 5
data: [mice-proteins, hydraulic, rna-mixtures]
methods:
  VAE: {kl: {}}
  PCA: {encoder: pca}
  VAE with HFS: {kl: {}, hfs: {}}
  The same at the paper's gamma: {kl: {}, hfs: {gamma: 100}}
metrics: [dci, variance_explained]
report: {score: [dci_informativeness, variance_explained], baseline: PCA}
