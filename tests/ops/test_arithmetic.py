"""The CPU kernels do the same arithmetic on x86 and on Arm, and share torch's threads on both."""

import math
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch

from splat.backend import openmp
from splat.backend.modules import Module
from splat.backend.variant import Axes

PROBE = Module("arithmetic_probe", Axes, {"cpu": str(Path(__file__).with_name("arithmetic_probe.h"))})
pytestmark = [pytest.mark.core, pytest.mark.only("cpu")]
MANY = 2**17  # so that every thread takes a share, in a kernel and in torch


def products_and_floors(backend, a, b):
    products, floors = torch.empty(2, len(a))
    backend.launch(PROBE, "arithmetic", Axes(), a=a, b=b, products=products, floors=floors, count=len(a))
    return products, floors


def test_floor_is_exact_beyond_the_range_of_an_int(backend):
    values = torch.tensor([0, 1e-30, 0.5, 1, 1.5, 2**23 - 0.5, 2**23 + 1, 2**31, 3e38, math.inf, math.nan])
    values = torch.cat([values, -values])
    _, floors = products_and_floors(backend, values, values)
    torch.testing.assert_close(floors, values.floor(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(("threads", "streams"), [(1, False), (3, False), (3, True)])
@pytest.mark.parametrize(("a", "b"), [(2**-100, 2**-40), (2**-140, 2**40)], ids=["result", "operand"])
def test_denormals_are_flushed_in_a_kernel_and_kept_after_it(backend, a, b, threads, streams, set_threads):
    set_threads(threads)
    left, right = torch.full([MANY], a), torch.full([MANY], float(b))
    with backend.stream() if streams else nullcontext():
        products, _ = products_and_floors(backend, left, right)
    assert not products.view(torch.int32).any()
    assert ((left * right).double() == a * b).all()


def test_torchs_openmp_runtime_is_found(backend):
    if "parallel backend: OpenMP" not in torch.__config__.parallel_info():
        pytest.skip("this torch has no OpenMP")
    assert all(map(openmp.symbol, ["GOMP_parallel", "omp_get_proc_bind", "omp_pause_resource_all"]))
