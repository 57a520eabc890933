# Neither factor is a quantity, so there is no MCC. The orders serve only to tie the two.
extends: digits.yaml
sweep: study-spoken-digits
data:
  - dataset: spoken-digits.npz
    order:
      digit: [zero, one, two, three, four, five, six, seven, eight, nine]
      speaker: [speaker1, speaker2, speaker3, speaker4, speaker5, speaker6]
    correlation: {name: tied, pairs: [[digit, speaker]], sigma: 0.1, floor: 0.1}
metrics: [probing]
report: {score: probing}
