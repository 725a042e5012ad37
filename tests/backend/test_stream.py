"""A CPU stream queues its launches, and nothing can tell but a clock."""

import os
import time
import weakref
from pathlib import Path

import pytest
import torch

from splat.backend import openmp
from splat.backend.modules import Module
from splat.backend.stream import outside_stream
from splat.backend.variant import NO_AXES, Axes
from tests.conftest import named_backend

PROBE = Module("stream_probe", Axes, {"cpu": str(Path(__file__).with_name("stream_probe.h"))})


@pytest.fixture
def cpu(set_threads):
    set_threads(3)
    return named_backend("cpu")


def advance(cpu, values, naps=0, gate=None):
    """Each becomes 3 x + 1, so a launch that is lost, repeated or overlapped shows."""
    cpu.launch(PROBE, "advance", NO_AXES, values=values, gate=gate, naps=naps)


def zeros(count=8):
    return torch.zeros(count, dtype=torch.int64)


def test_a_launch_returns_before_it_runs_and_keeps_its_tensors_alive(cpu):
    gate = torch.zeros(1, dtype=torch.int32)
    unseen_by_torch = gate.numpy()
    with cpu.stream():
        advance(cpu, values := zeros(), gate=gate)
        assert values.view(2, 4).select(0, 1).shape == (4,)
        values = weakref.ref(values)
        alive = values() is not None
        unseen_by_torch[0] = 1
    assert alive and values() is None


@pytest.mark.parametrize(
    "read",
    [torch.Tensor.tolist, torch.Tensor.numpy, torch.clone, lambda x: [int(x[i]) for i in range(8)]],
    ids=["tolist", "numpy", "operation", "index"],
)
def test_torch_sees_finished_results(cpu, read):
    with cpu.stream():
        advance(cpu, values := zeros(), naps=2)
        assert list(read(values)) == [1] * 8


def test_a_read_waits_only_for_the_launches_that_write_its_storage(cpu):
    gate, (first, second), last = torch.zeros(1, dtype=torch.int32), zeros(16).view(2, 8), zeros()
    opener, unseen_by_torch = gate.numpy(), last.numpy()
    with cpu.stream():
        advance(cpu, first)
        advance(cpu, second, naps=2)
        advance(cpu, last, gate=gate)
        assert gate.tolist() == [0]
        assert torch.stack([first.as_strided([8], [1], 8)]).tolist() == [[1] * 8]
        assert not unseen_by_torch.any()
        opener[0] = 1
        assert torch.stack([first, last]).sum() == 16


def test_a_launch_within_a_call_of_torch_is_not_queued(cpu):
    values, seen, leaf = zeros(), [], torch.ones(1, requires_grad=True)
    leaf.register_hook(lambda _: (advance(cpu, values, naps=2), seen.extend(values.tolist()))[0])
    with cpu.stream():
        leaf.sum().backward()
    assert seen == [1] * 8


def test_more_launches_than_the_queue_holds_run_in_order(cpu):
    values, expected = zeros(50), 0
    with cpu.stream():
        for launch in range(5000):
            advance(cpu, values, naps=launch == 0)
            expected = (3 * expected + 1) % 2**64
    assert {value % 2**64 for value in values.tolist()} == {expected}


def test_foreign_code_and_exceptions_find_results_and_torchs_threads(cpu):
    values = zeros()
    unseen_by_torch = values.numpy()
    with pytest.raises(ZeroDivisionError), cpu.stream():
        advance(cpu, values, naps=2)
        assert (torch.get_num_threads(), cpu.threads) == (1, 3)
        with outside_stream():
            assert (unseen_by_torch.tolist(), torch.get_num_threads()) == ([1] * 8, 3)
        advance(cpu, values, naps=2)
        raise ZeroDivisionError
    assert (unseen_by_torch.tolist(), torch.get_num_threads()) == ([4] * 8, 3)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs Linux")
def test_torchs_threads_make_way(cpu):
    torch.ones(2**20).sum()
    before = set(Path("/proc/self/task").iterdir())
    with cpu.stream():
        for _ in range(500):  # a thread is still listed for a moment after it has been joined
            if len(gone := before - set(Path("/proc/self/task").iterdir())) >= 2:
                break
            time.sleep(0.01)
    assert len(gone) >= 2


def test_pinned_threads_stay_with_openmp(cpu, monkeypatch):
    monkeypatch.setattr(openmp, "binds_threads", lambda: True)
    with cpu.stream():
        assert torch.get_num_threads() == 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_use_a_stream(cpu):
    values = zeros()
    with cpu.stream():
        advance(cpu, values)
    if not (child := os.fork()):
        try:
            with cpu.stream():
                advance(cpu, values)
        finally:
            os._exit(int(values[0]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4
