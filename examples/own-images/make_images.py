"""Draws a folder of images and its labels.csv, in place of your own photographs."""

import csv
from itertools import product
from pathlib import Path

from PIL import Image, ImageDraw

folder = Path(__file__).with_name("plants")
folder.mkdir(exist_ok=True)
with (folder / "labels.csv").open("w", newline="") as file:
    labels = csv.writer(file)
    labels.writerow(["file", "leaf_hue", "pot_hue", "height", "pot"])
    for number, row in enumerate(
        product(range(60, 181, 30), range(0, 41, 10), [20, 30, 40, 50], ["round", "square"])
    ):
        leaf_hue, pot_hue, height, pot = row
        image = Image.new("RGB", (90, 100), "white")
        draw = ImageDraw.Draw(image)
        draw.ellipse((25, 65 - height, 65, 65), f"hsl({leaf_hue}, 80%, 35%)")
        (draw.ellipse if pot == "round" else draw.rectangle)(
            (25, 62, 65, 95), f"hsl({pot_hue}, 80%, 50%)"
        )
        image.save(folder / f"{number}.png")
        labels.writerow([f"{number}.png", *row])
