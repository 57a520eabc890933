from hfsweep.trainer.trial import Recipe


def gpu_pack_size(recipe: Recipe) -> int:
    return 32
