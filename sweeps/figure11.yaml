# Figure 11: the HFS metric's correlation with the others, on every setting.
extends: figure9.yaml
sweep: figure11
