# Figure 3: accuracy by the number of labels. See `labels` in the report.
# Unstated in the paper's text: the settings (here Table 1's) and the numbers of labels.
extends: figure2.yaml
sweep: figure3
data:
  - {dataset: shapes3d, correlation: [none, pair1-v2, pairs2-v2, pairs3-v1, conf-v2]}
evaluate_on: none
metrics: {dci: {}, downstream: {probes: [trees, single]}}
