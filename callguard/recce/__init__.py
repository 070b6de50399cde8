"""The RECCE network in PyTorch (Cao et al., CVPR 2022). Needs the `train` extra."""
