import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from splat.io.area import resize_by_area
from splat.io.photos import inspect_photo
from tests.io.captures import HEIGHT, WIDTH, noise, save_photo

RGB = noise(0)
GREY = RGB[..., 0]
ALPHA = noise(1)[..., 0]


def decoded(path, size=(WIDTH, HEIGHT)):
    return np.asarray(inspect_photo(path, size).decode()[0].convert("RGBA").convert("RGBa"))[..., :3]


def palette_image():
    image = Image.fromarray(GREY)
    image.putpalette(RGB.reshape(-1)[:768].tolist())
    return image


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("grey.png", GREY, GREY[..., None]),
        ("grey_alpha.png", np.dstack([GREY, ALPHA]), (GREY * (ALPHA / 255))[..., None]),
        ("rgba.png", np.dstack([RGB, ALPHA]), RGB * (ALPHA / 255)[..., None]),
        ("palette.png", palette_image(), RGB.reshape(-1, 3)[GREY]),
        ("cmyk.tif", Image.fromarray(RGB).convert("CMYK"), RGB),
        ("deep.png", GREY.astype(np.uint16) * 257, GREY[..., None]),
        ("deep.tif", GREY.astype(np.uint16) * 257, GREY[..., None]),
        ("float.tif", (GREY / 255).astype(np.float32), GREY[..., None]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_colour_modes(tmp_path, name, image, expected):
    save_photo(tmp_path / name, image)
    np.testing.assert_allclose(decoded(tmp_path / name), np.broadcast_to(expected, RGB.shape), atol=0.51)


def test_cmyk_jpeg(tmp_path):
    save_photo(tmp_path / "a.jpg", Image.new("RGB", (WIDTH, HEIGHT), (200, 90, 30)).convert("CMYK"))
    np.testing.assert_allclose(decoded(tmp_path / "a.jpg")[5, 5], (200, 90, 30), atol=2)


def test_sixteen_bit_rgb_png(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + (row.astype(int) * 257).astype(">u2").tobytes() for row in RGB)
    parts = b"IHDR" + struct.pack(">IIBBBBB", WIDTH, HEIGHT, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (*parts, b"IEND"))))
    np.testing.assert_array_equal(decoded(tmp_path / "a.png"), RGB)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize(("orientation", "quarter_turns"), [(3, 2), (6, -1), (8, 1)])
def test_exif_turns_a_photo_only_if_nothing_else_fits(tmp_path, suffix, orientation, quarter_turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    save_photo(tmp_path / f"plain.{suffix}", RGB)
    save_photo(tmp_path / f"tagged.{suffix}", RGB, exif=exif)
    stored = decoded(tmp_path / f"plain.{suffix}")
    np.testing.assert_array_equal(decoded(tmp_path / f"tagged.{suffix}"), stored)
    if orientation != 3:
        upright = decoded(tmp_path / f"tagged.{suffix}", (HEIGHT, WIDTH))
        np.testing.assert_array_equal(upright, np.rot90(stored, quarter_turns))


@pytest.mark.parametrize("size", [(48, 32), (24, 16), (16, 8), (32, 21), (19, 13), (47, 32), (1, 1), (5, 3)])
def test_resizing_averages_by_area(size):
    width, height = size
    # On a grid that both sizes divide, the mean over an area is a mean over whole cells.
    fine = RGB.repeat(height, axis=0).repeat(width, axis=1)
    expected = fine.reshape(height, HEIGHT, width, WIDTH, 3).mean(axis=(1, 3))
    resized = resize_by_area(Image.fromarray(RGB), width, height)
    np.testing.assert_allclose(resized.transpose(1, 2, 0), expected, atol=0.51)
