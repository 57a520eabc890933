# Table 4: guarding the latents' scale.
# Unstated in the paper: the range of Eq. 15 (here -1 to 1), and the beta of its "VAE" (here 1).
extends: table2.yaml
sweep: table4
methods:
  baseline: &baseline {kl: {beta: 1}, hfs: {gamma: 100}}
  variance:
    <<: *baseline
    min_variance: {delta: &deltas [0, 1, 3, 10, 30, 100, 300, 1000, 3000, 10000]}
  min-range:
    <<: *baseline
    min_range: {delta: *deltas}
  l2-decoder:
    <<: *baseline
    train: {decoder_weight_decay: [1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1]}
