"""Real models from the hub, against each library's own documented use: `make test-features`."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from hfsweep.core.hashing import digest
from hfsweep.datasets import InputError
from hfsweep.datasets.sources.rooms import ToyRooms
from hfsweep.orchestrator import SweepResults
from hfsweep.orchestrator.tuning.tuner import load_spec
from support.sweeps import summary_of

pytestmark = pytest.mark.pretrained
RESNET, DINO = "timm/resnet18.a1_in1k", "facebook/dinov2-small"


def with_timm(name, pictures):
    import timm

    model = timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return model(torch.stack([transform(picture) for picture in pictures]))


def with_transformers(name, pictures):
    from transformers import AutoImageProcessor, AutoModel

    inputs = AutoImageProcessor.from_pretrained(name)(images=pictures, return_tensors="pt")
    return AutoModel.from_pretrained(name)(**inputs).last_hidden_state[:, 0]


@pytest.fixture
def files():
    images = ToyRooms().load().observations(np.arange(8) * 59_999)
    paths = [Path("photos", "ab"[n // 4], f"{n}.jpg") for n in range(8)]
    for n, (image, path) in enumerate(zip(images, paths, strict=True)):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((300 + 51 * n, 480), Image.Resampling.NEAREST).save(path)
    return paths


def sweep_of(network):
    spec = {"sweep": "s", "data": {"dataset": "photos", "features": network}, "metrics": "hfs"}
    return load_spec(spec | {"methods": {"pca": {"encoder": "pca"}}, "model": {"latents": 3}})


def features_of(network):
    return sweep_of(network).datasets["photos"].load().observations(np.arange(8))


@pytest.mark.parametrize("name, usual", [(RESNET, with_timm), (DINO, with_transformers)])
def test_a_model_from_the_hub(name, usual, files, monkeypatch, data_home):
    from huggingface_hub import snapshot_download

    monkeypatch.setenv("HFSWEEP_OFFLINE", "0")
    found, pictures = features_of(name), [Image.open(file) for file in files]
    with torch.inference_mode():
        assert found == pytest.approx(usual(name, pictures).numpy(), abs=1e-4)

    monkeypatch.setenv("HFSWEEP_OFFLINE", "1")
    monkeypatch.setenv("HFSWEEP_DATA", str(data_home / "empty"))  # the hub's own cache has it
    folder = snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])
    sweep = sweep_of(name)
    assert digest(sweep_of(folder).datasets["photos"]) == digest(sweep.datasets["photos"])
    best = SweepResults(summary_of(sweep)).best()
    assert best.encode(files[:2]) == pytest.approx(best.encode(found[:2]), abs=1e-3)
    best.export("encoder.pt2")
    exported = torch.export.load("encoder.pt2").module()
    for row in (0, 7):
        codes = exported(torch.tensor(np.asarray(pictures[row]))[None]).numpy()
        assert codes == pytest.approx(best.encode(found[[row]]), abs=0.02)


def test_offline_nothing_is_downloaded(files):
    with pytest.raises(InputError, match="HFSWEEP_OFFLINE is set"):
        sweep_of("timm/resnet50.a1_in1k")


def test_weights_that_transformers_leaves_random_are_never_used(files):
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "image_size": 32}
    classifier = ViTForImageClassification(ViTConfig(num_hidden_layers=1, **sizes)).eval()
    processor = ViTImageProcessor(size={"height": 32, "width": 32})
    for part in (classifier, processor):
        part.save_pretrained("vit")
    inputs = processor([Image.open(file) for file in files], return_tensors="pt")
    with torch.inference_mode():
        logits = classifier.classifier(torch.tensor(features_of("vit")))
        assert torch.allclose(logits, classifier(**inputs).logits, atol=1e-5)
    config = json.loads(Path("vit/config.json").read_text())
    Path("vit/config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
    with pytest.raises(InputError, match="would be random"):
        sweep_of("vit")


@pytest.mark.parametrize("kind", ["ViTMAE", "ViTMSN", "IJepa"])
def test_models_without_a_pooler(kind, files):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "image_size": 32}
    config = getattr(transformers, f"{kind}Config")(num_hidden_layers=1, patch_size=8, **sizes)
    model = transformers.AutoModel.from_config(config).eval()
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    for part in (model, processor):
        part.save_pretrained("net")
    model.config.mask_ratio = 0.0  # MAE's features are of the whole image
    pictures = [Image.open(file) for file in files]
    with torch.inference_mode():
        tokens = model(**processor(pictures, return_tensors="pt")).last_hidden_state.numpy()
    expected = tokens.mean(1) if kind == "IJepa" else tokens[:, 0]
    assert features_of("net") == pytest.approx(expected, abs=1e-5)
    best = SweepResults(summary_of(sweep_of("net"))).best()
    best.export("encoder.pt2")
    codes = torch.export.load("encoder.pt2").module()(torch.tensor(np.asarray(pictures[0]))[None])
    assert codes.numpy() == pytest.approx(best.encode(expected[:1]), abs=0.05)
