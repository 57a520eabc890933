# Figure 4: the HFS metric against gamma and beta, and its correlation with the other metrics.
# See `weights` and `metric-correlations` in the report.
# Unstated in the paper's text: the settings; here Table 1's.
extends: table1.yaml
sweep: figure4
data:
  - {dataset: shapes3d, correlation: [none, pair1-v2, pairs2-v2, pairs3-v1, conf-v2]}
methods: [beta-vae, hfs]
metrics: {dci: {}, hfs: {}, mig: {}, modularity: {}, sap: {bins: 20}, beta_vae_score: {}, factor_vae_score: {}}
