# Figure 7: latent traversals of each cell's best seed. See `traversals` in the report.
extends: figure3.yaml
sweep: figure7
metrics: [dci]
