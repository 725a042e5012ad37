"""Finds the folders that lie beside the package in a checkout, and inside it once installed."""

from pathlib import Path
from typing import Literal


def resource_folder(name: Literal["kernels", "configs"]) -> Path:
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parent / name
