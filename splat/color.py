"""Colours as users write them."""

import re
from functools import lru_cache

from splat.errors import UserError

Color = tuple[float, float, float]  # sRGB, from 0 to 1
BLACK: Color = (0.0, 0.0, 0.0)
_NAMED = {"black": "000000", "white": "ffffff"}


@lru_cache
def parse_color(key: str, text: str) -> Color:
    digits = _NAMED.get(text.lower(), text.removeprefix("#"))
    if not re.fullmatch(r"[0-9a-fA-F]{6}", digits):
        raise UserError(f"{key}={text} is not a colour; give black, white, or six hex digits such as 87ceeb")
    red, green, blue = (level / 255 for level in bytes.fromhex(digits))
    return red, green, blue
