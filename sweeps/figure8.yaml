# Figure 8: Figure 3 with an L1 linear probe.
extends: figure3.yaml
sweep: figure8
metrics: {dci: {}, downstream: {probes: [linear]}}
