# Figure 9: Figure 4 on every setting.
extends: figure4.yaml
sweep: figure9
data:
  - {dataset: shapes3d, correlation: all}
