"""Training on the output of a frozen pretrained network, in place of pixels."""
