extends: hydraulic.yaml
sweep: study-rna
data:
  - dataset: rna-mixtures
    correlation: {name: tied, pairs: [[h1975, protocol], [h2228, amount]], sigma: 0.2, floor: 0.1}
model: {log_counts: true}
methods:
  - HFS
  - standardised HFS
  - beta-VAE
  - beta-TCVAE
  - IOSS
  - QLAE
  - Tripod
  - sparse autoencoder: # there are only about 420 rows to train on
      top_k: {k: {around: 4, limits: [1, 16]}}
      model: {latents: {around: 64, limits: [16, 128]}}
  - PCA
  - ICA
