"""Writes 1,500 JPEG files of 2,048 x 1,536 pixels and a spec, to time `features` from folder to table.

    python benchmarks/photographs.py FOLDER && cd FOLDER && time hfsweep run sweep.yaml

They are shifted, dimmed and tinted crops of scikit-learn's two sample photographs, enlarged and given
grain. They cost as much to read as a camera's files of that size, but they are not 1,500 scenes.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

SPEC = """\
sweep: photographs
seeds: 3
data:
  - dataset: images
    names: "{scene}-{across}-{down}-{light}-{warmth}.jpg"
    features: timm/resnet18.a1_in1k
methods:
  pca: {encoder: pca}
  vae: {kl: {}}
metrics: [mcc, mig]
"""
folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
(folder / "images").mkdir(parents=True)
(folder / "sweep.yaml").write_text(SPEC)
for scene, small in enumerate(load_sample_images().images):
    enlarged = np.asarray(Image.fromarray(small).resize((3072, 2048)))
    grainy = (enlarged + rng.normal(0, 5, enlarged.shape)).clip(0, 255)
    for light, warmth in product(range(5), range(5)):
        gains = (0.5 + light / 10) * np.array([0.8 + warmth / 10, 1, 1.2 - warmth / 10])
        whole = Image.fromarray((grainy * gains).clip(0, 255).astype(np.uint8))
        for across, down in product(range(6), range(5)):
            crop = whole.crop((200 * across, 125 * down, 200 * across + 2048, 125 * down + 1536))
            crop.save(folder / f"images/{scene}-{across}-{down}-{light}-{warmth}.jpg", quality=92)
