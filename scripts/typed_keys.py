"""Training keys from a script's command line."""

from collections.abc import Iterable
from typing import Any

from omegaconf import OmegaConf


def typed_keys(words: Iterable[str]) -> dict[str, Any]:
    """From `key=value` words. As in `splat train`, and unlike in YAML, 1e4 is a number."""
    pairs = (word.partition("=") for word in words)
    return {key: OmegaConf.from_dotlist([f"value={text}"]).value for key, _, text in pairs}
