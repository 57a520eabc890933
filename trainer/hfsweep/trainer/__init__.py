"""Models, loss terms and the training of packs. Needs torch, but neither Ray nor MLflow."""

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.hausdorff import hfs_distance
from hfsweep.trainer.models.base import Model
from hfsweep.trainer.pack import Pack
from hfsweep.trainer.terms.base import Adversarial, PerMember, Sizes, Term, Weight
from hfsweep.trainer.terms.single import SimpleTerm
from hfsweep.trainer.trial import Recipe, Training, Trial
from hfsweep.trainer.vae import VAE

__all__ = [
    "VAE",
    "Adversarial",
    "Batch",
    "Model",
    "Pack",
    "PerMember",
    "Recipe",
    "SimpleTerm",
    "Sizes",
    "Term",
    "Training",
    "Trial",
    "Weight",
    "hfs_distance",
]
