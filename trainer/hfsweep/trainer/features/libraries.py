"""Opening a pretrained model's folder with timm or transformers, with its own preprocessing."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from hfsweep.core.errors import InputError
from hfsweep.datasets.prepared.cache import prepare_once
from hfsweep.datasets.sources.download import offline
from hfsweep.trainer.features.framing import Framing

CONFIG = "config.json"
WEIGHTS = (".safetensors", ".bin", ".pth")


@dataclass(frozen=True)
class Opened:
    preprocess: Callable[[Image.Image], Tensor]  # from an RGB image of any size
    module: nn.Module  # from a batch of those to [rows, features]
    framing: Callable[[], Framing]  # what `preprocess` should amount to


def from_hub(name: str) -> Path:
    """The model's folder. It is our own copy, so a later change on the hub changes no result."""

    def write(folder: Path) -> None:
        from huggingface_hub import snapshot_download  # an extra

        patterns = ["*.json", "*.safetensors"]
        try:
            found = snapshot_download(name, allow_patterns=patterns, local_files_only=offline())
        except Exception as error:  # the hub's client has many kinds
            reason = "HFSWEEP_OFFLINE is set" if offline() else str(error).partition("\n")[0]
            raise InputError(
                f"{name} is no folder here, and cannot be downloaded from the Hugging Face hub "
                f"({reason}); check the name, or give the folder of a copy"
            ) from None
        for file in files_of(Path(found)):
            shutil.copyfile(file, folder / file.name)

    return prepare_once(f"networks/{name.replace('/', '--')}", write)


def files_of(folder: Path) -> list[Path]:
    """The files that decide what the model computes."""
    files = sorted(file for file in folder.glob("*") if file.suffix in (".json", *WEIGHTS))
    if folder / CONFIG not in files or not any(file.suffix in WEIGHTS for file in files):
        raise InputError(
            f"{folder} holds no model: it needs a {CONFIG} and weights such as model.safetensors, "
            "as timm and transformers save them"
        )
    return files


def open_folder(folder: Path) -> Opened:
    is_timm = "architecture" in json.loads((folder / CONFIG).read_bytes())
    return _with_timm(folder) if is_timm else _with_transformers(folder)


def _with_timm(folder: Path) -> Opened:
    import timm  # an extra

    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
    config = timm.data.resolve_model_data_config(model)

    def framing() -> Framing:
        _, height, width = config["input_size"]
        resize = int(height / config["crop_pct"]), int(width / config["crop_pct"])
        return Framing(
            resize[0] if config["crop_mode"] == "center" else resize,
            (height, width),
            Image.Resampling[config["interpolation"].upper()],
            tuple(config["mean"]),
            tuple(config["std"]),
        )

    return Opened(timm.data.create_transform(**config, is_training=False), model, framing)


def _with_transformers(folder: Path) -> Opened:
    from transformers import AutoImageProcessor, AutoModel  # an extra

    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    # Kernels are code from the hub, which `trust_remote_code` does not cover.
    model, report = AutoModel.from_pretrained(
        folder,
        trust_remote_code=False,
        use_kernels=False,
        dtype="float32",
        output_loading_info=True,
    )
    # transformers leaves weights that the files lack random, as it does a classifier's pooler.
    missing = sorted(key for key in report["missing_keys"] if "num_batches_tracked" not in key)
    if needed := [key for key in missing if not key.startswith("pooler.")]:
        raise InputError(
            f"the files in {folder} lack the weights {needed[0]}, so its output would be random"
        )

    def preprocess(image: Image.Image) -> Tensor:
        pixels: Tensor = processor(images=image, return_tensors="pt")["pixel_values"][0]
        return pixels

    return Opened(preprocess, _Pooled(model, not missing), lambda: _framing_of(processor.to_dict()))


def _framing_of(config: dict[str, Any]) -> Framing:
    size = config["size"]
    resize = size.get("shortest_edge") or (size["height"], size["width"])
    crop = (resize, resize) if isinstance(resize, int) else resize
    if config.get("do_center_crop"):
        crop = config["crop_size"]["height"], config["crop_size"]["width"]
    elif config.get("crop_pct") and isinstance(resize, int):
        resize = int(resize / config["crop_pct"])
    mean, std = tuple(config["image_mean"]), tuple(config["image_std"])
    return Framing(resize, crop, Image.Resampling(config["resample"]), mean, std, rounds_down=True)


class _Pooled(nn.Module):
    """One vector for each image, from a model of transformers."""

    def __init__(self, model: Any, has_trained_pooler: bool) -> None:
        super().__init__()
        self.model, self.has_trained_pooler = model, has_trained_pooler
        self.has_class_token = any("cls_token" in name for name, _ in model.named_parameters())
        if model.config.model_type == "vit_mae":
            model.config.mask_ratio = 0.0  # or it hides most patches, as in its training

    def forward(self, pixels: Tensor) -> Any:
        kind, inputs = self.model.config.model_type, {"pixel_values": pixels}
        if kind == "vit_mae":  # it sorts the patches by this, which is otherwise random
            order = torch.arange(self.model.embeddings.patch_embeddings.num_patches)
            inputs["noise"] = order.to(pixels).expand(pixels.shape[0], -1)
        output = getattr(self.model, "get_image_features", self.model)(**inputs)
        if not self.has_trained_pooler:
            return output.last_hidden_state[:, 0]  # the class token, which its classifier read
        if output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        if kind == "ijepa":  # it has no class token, and its classifier reads this mean
            return output.last_hidden_state.mean(1)
        if self.has_class_token and output.last_hidden_state.ndim == 3:
            return output.last_hidden_state[:, 0]
        raise InputError(
            "this model has no pooled output or class token; pool it in a function of your own"
        )
