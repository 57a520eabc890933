# Table 1 at a quarter of the trials. Each cell's configurations race on tuning seeds, and only the
# winner is trained on the ten seeds that are shown. So, unlike in the paper, a larger grid gains
# nothing from luck.
extends: table1.yaml
sweep: table1-race
race: true
report: {selection: tuning-seeds}
