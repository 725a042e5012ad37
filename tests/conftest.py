"""The `backend` fixture runs a test on each back end: cpu, emulated, and cuda where there is a GPU."""

import os
import sys
import zlib  # before pycolmap, whose own copy makes Pillow crash

import pytest
import torch

from splat.backend import BACKENDS, CpuBackend, backend_for

_backends = {}


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="cover pairs of axis values, and run the slow tests")
    parser.addoption(
        "--backends",
        default="cpu,emulated" + ",cuda" * torch.cuda.is_available(),
        help="any of cpu, cpu4, cpu8, cpu16 (a vector width), emulated, sanitized and cuda, with commas",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --all")
    if "PYTEST_XDIST_WORKER" in os.environ:
        torch.set_num_threads(1)


def pytest_generate_tests(metafunc):
    if "backend_name" in metafunc.fixturenames and not any(
        "backend_name" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")
    ):
        metafunc.parametrize("backend_name", metafunc.config.getoption("backends").split(","))


def pytest_collection_modifyitems(config, items):
    if not config.getoption("all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def named_backend(name):
    if name not in _backends:
        if name == "cuda":
            _backends[name] = backend_for(torch.device("cuda", 0))
        elif name in ("emulated", "sanitized"):
            if sys.platform != "linux":
                pytest.skip("the emulator needs Linux")
            from tests.emulator.backend import EmulatedBackend

            _backends[name] = EmulatedBackend(sanitize=name == "sanitized")
        else:
            _backends[name] = CpuBackend(int(name.removeprefix("cpu") or 0))
    return _backends[name]


@pytest.fixture
def backend(backend_name, monkeypatch, request):
    """A back end, installed as the one that serves `backend.device`."""
    chosen = named_backend(backend_name)
    monkeypatch.setitem(BACKENDS, chosen.device, chosen)
    if hasattr(chosen, "reseed"):
        chosen.reseed(zlib.crc32(request.node.name.encode()))
    return chosen
