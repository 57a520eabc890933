"""What a worker does: train a pack, score a checkpoint. It needs no Ray."""
