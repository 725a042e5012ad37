"""Builds and launches the kernels in fixtures/, for the emulator's own tests."""

import functools
import re
import struct
from pathlib import Path

from tests.emulator import compile_library

FIXTURES = Path(__file__).parent / "fixtures"


@functools.cache
def fixture_library(name, sanitize=False):
    source = (FIXTURES / name).read_text()
    entries = re.findall(r'^(?:KERNEL\(|extern "C" .* )(\w+)[()]', source, re.MULTILINE)
    key = source + (FIXTURES / "common.cuh").read_text()
    return compile_library(f'#include "{name}"', entries, FIXTURES, sanitize, key)


def launch(library, entry, *arrays, blocks=1, threads=64, seed=0):
    addresses = [array.ctypes.data for array in arrays] + [0] * (4 - len(arrays))
    return library.launch(entry, struct.pack("4P", *addresses), blocks, threads, seed)
