# What a spec gets that gives no settings (docs/defaults.md).
sweep: defaults
seeds: 5
data: [mice-proteins, hydraulic, rna-mixtures]
methods:
  VAE: {kl: {}}
  PCA: {encoder: pca}
metrics: [dci]
report: {score: dci_informativeness, baseline: PCA}
