# Figure 10 is Figure 2 with its settings named, as ours always are.
extends: figure2.yaml
sweep: figure10
