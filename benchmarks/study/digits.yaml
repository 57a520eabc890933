# docs/study.md says what digits.npz holds. Put it beside this file, or into HFSWEEP_DATA.
extends: hydraulic.yaml
sweep: study-digits
data:
  - dataset: digits.npz
    unordered: digit
    correlation: {name: tied, pairs: [[thickness, slant]], sigma: 0.05, floor: 0.01}
model: {layers: 1}
train: {steps: 1500, lr: 3e-3}
methods:
  - HFS
  - standardised HFS
  - beta-VAE
  - beta-TCVAE
  - IOSS
  - QLAE
  - Tripod:
      tripod:
        multiinformation: {around: 1e-3, factor: 10, limits: [1e-7, 10]}
        hessian: {around: 1e-3, factor: 10, limits: [1e-7, 10]}
  - sparse autoencoder:
      top_k: {k: {around: 4, limits: [1, 16]}}
      model: {latents: {around: 64, limits: [16, 128]}}
  - PCA
  - ICA
