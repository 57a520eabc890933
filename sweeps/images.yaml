# The study on images (docs/study.md). Run images-pilot first: each cell keeps the weight chosen there.
extends: images-pilot.yaml
sweep: images
tuned_on: images-pilot
seeds: 6
report: {baseline: beta-vae}
