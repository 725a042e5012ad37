"""Real captures that belong to others, and so lie beside the repository and not in it."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2] / "shared"


def shared(relative):
    """The path of a file or folder there. Skips the test where it is absent."""
    if not (ROOT / relative).exists():
        pytest.skip(f"needs third-party data at ../shared/{relative}")
    return ROOT / relative
