"""Photo files: what they are without decoding them, and their pixels as 8-bit RGB."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from splat.errors import UserError

# What Pillow raises for a file that it cannot decode.
_FAILURES = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)
_TURN = Image.Transpose
# EXIF orientation -> the turn from stored to upright, and the one back. From 5 on, they swap the sides.
_ORIENTATIONS = {
    2: (_TURN.FLIP_LEFT_RIGHT, _TURN.FLIP_LEFT_RIGHT),
    3: (_TURN.ROTATE_180, _TURN.ROTATE_180),
    4: (_TURN.FLIP_TOP_BOTTOM, _TURN.FLIP_TOP_BOTTOM),
    5: (_TURN.TRANSPOSE, _TURN.TRANSPOSE),
    6: (_TURN.ROTATE_270, _TURN.ROTATE_90),
    7: (_TURN.TRANSVERSE, _TURN.TRANSVERSE),
    8: (_TURN.ROTATE_90, _TURN.ROTATE_270),
}


class UnreadablePhoto(UserError):
    def __init__(self, path: Path, error: Exception) -> None:
        self.cause = "not an image" if isinstance(error, UnidentifiedImageError) else str(error)
        super().__init__(f"{path} cannot be decoded ({self.cause}); replace or delete it")


class PhotoFile(NamedTuple):
    path: Path
    size: tuple[int, int]  # after the turn
    turn: Image.Transpose | None  # from what Pillow decodes to what the camera saw

    def decode(self) -> Image.Image:
        try:
            with self.path.open("rb") as file:
                image = Image.open(file)
                image.load()
                rgb = _to_rgb(image)
        except _FAILURES as error:
            raise UnreadablePhoto(self.path, error) from error
        return rgb if self.turn is None else rgb.transpose(self.turn)


def inspect_photo(path: Path, camera_size: tuple[int, int]) -> PhotoFile:
    """Checks that the file is whole, and finds how it lies against a camera of this size."""
    try:
        with path.open("rb") as file:
            image = Image.open(file)
            size, is_tiff = image.size, image.format == "TIFF"
            # Asking a PNG for its EXIF decodes it, so ask only where the answer matters.
            matters = is_tiff or not _same_shape(size, camera_size)
            orientation = image.getexif().get(ExifTags.Base.Orientation) if matters else None
            # Only a file that does not end as it should has to be decoded to find out.
            file.seek(max(os.fstat(file.fileno()).st_size - 2, 0))
            ends_as_jpeg = image.format in ("JPEG", "MPO") and file.read() == b"\xff\xd9"
            if image.format == "PNG":
                Image.open(file).verify()
            elif not ends_as_jpeg:
                Image.open(file).load()
    except _FAILURES as error:
        raise UnreadablePhoto(path, error) from error

    # COLMAP ignores the orientation, so the stored order comes first.
    options = [PhotoFile(path, size, None)]
    if orientation in _ORIENTATIONS:
        to_upright, to_stored = _ORIENTATIONS[orientation]
        turned = (size[1], size[0]) if orientation >= 5 else size
        if is_tiff:  # the one format that Pillow turns upright by itself
            options.insert(0, PhotoFile(path, turned, to_stored))
        else:
            options.append(PhotoFile(path, turned, to_upright))
    for option in options:
        if _same_shape(option.size, camera_size):
            return option
    raise UserError(
        f"{path} is {size[0]}×{size[1]} but its camera is {camera_size[0]}×{camera_size[1]}, another shape; "
        "use the photos that the model was made from, scaled if you like but not cropped or turned"
    )


def _same_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether the smaller could be the larger scaled, with each side rounded either way."""
    (w, h), (big_w, big_h) = sorted([size, other], key=max)
    return abs(w / big_w - h / big_h) < 1 / big_w + 1 / big_h


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # deep grey, which Pillow's own conversion clips
        levels = np.nan_to_num(np.asarray(image, np.float32)) * (255 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
    if image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size)
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")
