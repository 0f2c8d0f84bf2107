"""PyTorch is imported first, as extensions do."""

import torch

from . import _C

__all__ = ["probe", "torch"]
probe = _C.probe
