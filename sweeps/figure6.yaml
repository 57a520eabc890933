# Figure 6: how DCI-D depends on gamma, beside how it depends on beta. See `weights` in the report.
extends: figure4.yaml
sweep: figure6
metrics: [dci]
