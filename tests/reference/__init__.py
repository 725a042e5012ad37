"""Every op in plain float64 PyTorch with autograd: the definition that the kernels are tested against.

It reads the fields of `Camera` and `Splats` and shares no code with the package.
"""

from tests.reference.adam import adam
from tests.reference.lenses import project, rays
from tests.reference.loss import loss, psnr
from tests.reference.ply import read_ply
from tests.reference.render import Rendered, render

__all__ = ["Rendered", "adam", "loss", "project", "psnr", "rays", "read_ply", "render"]
