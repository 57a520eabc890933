extends: hydraulic.yaml
sweep: study-dsprites
data:
  - dataset: dsprites-drawn
    subset: 6000
    split: true
    features: timm/resnet18.a1_in1k
    correlation: {name: tied, like: pairs2-v1, floor: 0.1}
