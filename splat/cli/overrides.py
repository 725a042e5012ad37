"""Reads `key=value` words.

Hydra's grammar refuses or rewrites many a path (`a,b`, `scan(2)`, `1.10`, `${x}`), so paths never enter it.
Other values are checked against the schema first, whose messages name the cure where Hydra's do not.
"""

import itertools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from splat.cli.command import Command, leaves
from splat.errors import UserError

MAX_JOBS = 1000


class Setting(NamedTuple):
    key: str
    values: list[Any]  # more than one in a sweep


def parse(command: Command[Any], words: Sequence[str], multirun: bool) -> list[Setting]:
    """One setting for each key. As in Hydra, the last word on a key wins."""
    settings = {}
    texts = [key for key, _, member in leaves(command.schema()) if member.type in (str, str | None)]
    for word in words:
        key, equals, text = word.lstrip("+").partition("=")
        if not equals or not key:
            hint = f", such as {command.paths[0]}={word}" if command.paths and word[:1] not in "~=" else ""
            raise UserError(f"{word!r} is not of the form key=value{hint}")
        if key in command.paths:
            sweeps = multirun and key != "output" and not os.path.lexists(literal_path(text))
            values = [literal_path(part) for part in (text.split(",") if sweeps else [text])]
        else:
            values = _values(key, text)
            if key in texts and any(isinstance(value, int | float) for value in values):
                values = text.split(",")  # text that looks like a number, such as the colour 000000
        if len(values) > 1 and not multirun:
            raise UserError(f"{key}={text} has several values; give one, or add --multirun to run each")
        settings[key] = Setting(key, values)
    return list(settings.values())


def literal_path(text: str) -> str:
    """`text` as it stands. Only if no such thing exists do Hydra's quotes come off, or does `~` mean home."""
    if len(text) > 2 and text[0] == text[-1] and text[0] in "'\"" and not os.path.lexists(text):
        text = text[1:-1]
    return text if os.path.lexists(text.partition("/")[0]) else os.path.expanduser(text)  # noqa: PTH111


def to_override(key: str, value: Any) -> str:
    """The word that gives Hydra back this very value."""
    if isinstance(value, str):
        return f"{key}={QuotedString(value, Quote.single).with_quotes()}"
    return f"{key}={'null' if value is None else value}"


def _values(key: str, text: str) -> list[Any]:
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
        found = override.sweep_iterator() if override.is_sweep_override() else [override.value()]
        values = list(itertools.islice(found, MAX_JOBS + 1))
    except HydraException:
        return [text]  # no number and no choice, so the schema will say what the key takes
    if not values:
        raise UserError(f"{key}={text} has no values")
    return [value.text if isinstance(value, QuotedString) else value for value in values]
