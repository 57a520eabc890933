# One comparison of Table 1 at the paper's length: beta-VAE against beta-VAE + HFS on dSprites with
# one correlated pair, published as 9.5 and 19.7. It needs no download, and is meant for one GPU:
#   timeout 600 hfsweep run table1-cell --in-process    # as often as it takes
# Its 20 trials end within 40 minutes if a model-step takes 350 microseconds. That is an estimate
# for an H100, not a measurement. The paper chose among 9 and 82 configurations, and does not say
# which won; these are from the inside of its grids.
extends: table1.yaml
sweep: table1-cell
seeds: 5
data: [{dataset: dsprites-drawn, correlation: pair1-v2}]
train: {precision: tf32}
methods:
  beta-vae: {kl: {beta: [2, 8]}}
  beta-vae+hfs: {kl: {beta: 4}, hfs: {gamma: [100, 1000]}}
resources: {pack_size: 10, checkpoint_seconds: 30}
