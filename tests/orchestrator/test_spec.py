import json
from pathlib import Path

import pytest
import torch

from hfsweep.datasets import InputError
from hfsweep.orchestrator.tuning.tuner import load_spec
from support.sweeps import SMALL, command, hfsweep, small, trials_in, whole_grid

BOMB = "a0: &a0 [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
WRONG = [
    ("seeds: 2", "seds: 2", r"spec.yaml:2: seds: unknown key 'seds'; did you mean 'seeds'"),
    (
        "seeds: 2",
        "seeds: 2\nseeds: 3",
        r"spec.yaml:3: seeds: duplicate key 'seeds', first given in line 2",
    ),
    ("seeds: 2", "seeds: 2\nSeeds: 3", r":3: Seeds: duplicate key"),
    ("seeds: 2", "seeds: true", r":2: seeds: expected a number"),
    ("seeds: 2", "seeds: [1, -1]", r":2: seeds: .*greater than or equal to 0"),
    ("seeds: 2", "seeds: 1e9", r"2,000,000,000 trials; the limit is 1,000,000"),
    ("seeds: 2", "seeds: &s [*s]", r"refers to itself"),
    ("seeds: 2", "seeds: [", r"spec.yaml:\d: not valid YAML"),
    ("seeds: 2", "seeds: !!python/name:os.getcwd ''", r"not valid YAML"),
    ("seeds: 2", BOMB, r"aliases expand to over"),
    ("seeds: 2", "#" * 1_000_000, r"over 1 MB"),
    (
        "{beta:",
        "{betta:",
        r":8: methods.beta-vae.kl.betta: unknown parameter of kl 'betta'; did you mean 'beta'",
    ),
    ("{kl:", "{kll:", r":8: .*unknown term 'kll'; did you mean 'kl'"),
    ("{kl:", "{'absent:Loss':", r":8: .*cannot import absent:Loss"),
    (
        "[1, 4]",
        "[1,\n    -4]",
        r":9: methods.beta-vae.kl.beta: .*greater than or equal to 0, not -4",
    ),
    ("[1, 4]", ".nan", r":8: .*finite"),
    ("[1, 4]", "[]", r":8: .*empty"),
    (
        "size: 32",
        "size: 32, correlation: {pairs: [[posx, poY]]}",
        r":4: .*unknown factor 'poY'; did you mean 'posY'",
    ),
    (
        "size: 32",
        "size: 32, correlation: pairs3-v1",
        r":4: .*unknown correlation 'pairs3-v1'; did you mean 'pairs2-v1'",
    ),
    (
        "size: 32",
        "size: 32, correlation: {pairs: [[posX, posY]], sigma: 0}",
        r":4: .*sigma: .*greater than 0",
    ),
    (
        "size: 32",
        "size: 32, correlation: {name: conf-v1, pairs: [[posX, posY]]}",
        r"already means another",
    ),
    (
        "size: 32",
        "size: 64",
        r":5: model.type: conv32 does not fit the 64 x 64 images of toy-sprites; choose .*conv64",
    ),
    ("toy-sprites", "toy-sprite", r":4: .*did you mean 'toy-sprites'"),
    ("toy-sprites", "plants.npz", r":4: .*no file 'plants.npz'"),
    ("steps: 6", "steps: 6.5", r":6: train.steps: .*integer"),
    ("steps: 6", "steps: 6, keep_steps: [9]", r":6: train.keep_steps: training ends at step 6"),
    ("latents", "latent", r":5: .*did you mean 'latents'"),
    ("{mig:", "{mug:", r":9: .*did you mean 'mig'"),
    ("sweep: small", "", r"`sweep` is missing"),
]


@pytest.mark.parametrize(("old", "new", "message"), WRONG, ids=range(len(WRONG)))
def test_a_wrong_spec_is_refused_with_its_place(old, new, message):
    with pytest.raises(InputError, match=message):
        small(text=SMALL.replace(old, new))


def test_the_command_refuses_with_one_line_and_status_2():
    Path("spec.yaml").write_text(SMALL.replace("seeds", "seds"))
    assert len(hfsweep("run", "spec.yaml", status=2).stderr.splitlines()) == 1
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SMALL.replace("\n", "\r\n"),
        SMALL.replace("steps: 6", "steps: 6e0")
        .replace("1e-3", "0.001")
        .replace("[1, 4]", "[1.0, 4e0, 1]"),
        SMALL.replace("seeds", "Seeds").replace("kl:", "KL:").replace("toy-sprites", "Toy-Sprites"),
        SMALL.replace("small", "other")
        .replace("beta-vae", "label")
        .replace("{mig: {train_samples: 200}}", "dci"),
        SMALL.replace("{kl:", "{hfs: {gamma: 0}, bernoulli: {}, kl:")
        + "resources: {pack_size: 3}\n",
        SMALL.replace("steps: 6", "steps: 6, keep_steps: [2], precision: float32"),
        SMALL.replace("train: {", "train: {<<: {steps: 9}, "),
    ],
    ids=range(7),
)
def test_equal_work_has_equal_ids(text):
    assert list(trials_in(small(text=text))) == list(trials_in(small()))


@pytest.mark.parametrize(
    "change",
    [
        "train.steps=300_000",
        "train.steps=3e5",
        "train.lr=1e-4",
        "train.precision=bf16",
        "model.latents=5",
        "data.0.correlation=conf-v1",
        "data.0.dataset=toy-rooms",
        "methods.beta-vae.kl.beta=2",
        "methods.beta-vae.hfs={}",
    ],
)
def test_other_work_has_other_ids(change):
    assert not trials_in(small(change)).keys() & trials_in(small()).keys()


def test_other_seeds_have_other_ids_and_the_same_tuning():
    assert not trials_in(whole_grid("seeds=[7]")).keys() & trials_in(whole_grid()).keys()
    assert trials_in(small("seeds=[7]")).keys() == trials_in(small()).keys()


def test_ids_are_pinned():
    assert list(trials_in(small())) == ["7173aed68e8f96cf", "86b54b709b7eedfa"]
    assert list(trials_in(whole_grid()))[:2] == ["f4f95f4e50ea5bd1", "de8d67fb55109ff2"]
    firsts = {
        arm.cell.method: arm.recipe.id[:8] for arm in reversed(load_spec("table1").configurations)
    }
    assert firsts == {
        "annealed-vae": "00ea0244",
        "factor-vae": "3ab09a11",
        "beta-tcvae+hfs": "91c792fe",
        "beta-tcvae": "933636f4",
        "beta-vae+hfs": "2aa6ffd5",
        "hfs": "2830df29",
        "beta-vae": "f5a2e947",
    }


def test_a_method_overrides_model_and_train():
    sweep = small("methods.wide={model: {latents: [5, 6]}, train: {lr: 0.01}}")
    wide = [arm.recipe for arm in sweep.configurations if arm.cell.method == "wide"]
    assert [(r.model.latents, r.train.lr, r.train.steps) for r in wide] == [
        (5, 0.01, 6),
        (6, 0.01, 6),
    ]


def test_a_spec_extends_another():
    small("seeds=1", text=SMALL.replace("methods:", "methods:\n  hfs: {hfs: {}}"))
    Path("child.yaml").write_text(
        "extends: spec.yaml\ntrain: {steps: 9}\nmethods: [hfs, {vae: {kl: {}}}]"
    )
    child = load_spec("child.yaml")
    assert [
        (a.cell.method, a.recipe.train.steps, a.recipe.train.lr) for a in child.configurations
    ] == [
        ("hfs", 9, 1e-3),
        ("vae", 9, 1e-3),
    ]


def test_table_1_has_the_papers_count():
    counted = json.loads(command("plan", "table1", "--json").stdout)
    assert (counted["trials"], counted["cells"], counted["done"]) == (26_320, 98, 0)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_table_1_is_refused_without_a_gpu_before_any_data_is_sought():
    done = command("run", "table1", "--set=seeds=1", status=2)
    assert "0 GPU" in done.stderr
    assert not Path("runs").exists()
