# Table 3: the number of latent pairs. The paper has these across, and the settings down.
extends: table2.yaml
sweep: table3
methods:
  1 pair: {hfs: {pairs: 1, gamma: &gammas [0.01, 0.1, 1, 10, 100]}}
  2 pairs: {hfs: {pairs: 2, gamma: *gammas}}
  5 pairs: {hfs: {pairs: 5, gamma: *gammas}}
  15 pairs: {hfs: {pairs: 15, gamma: *gammas}}
  25 pairs: {hfs: {pairs: 25, gamma: *gammas}}
  35 pairs: {hfs: {pairs: 35, gamma: *gammas}}
  45 pairs: {hfs: {pairs: 45, gamma: *gammas}}
