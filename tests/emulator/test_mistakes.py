"""What a GPU refuses, hangs on or leaves undefined is reported, or gives a wrong result."""

import numpy as np
import pytest

from tests.emulator import EmulatorError, compile_library
from tests.emulator.harness import FIXTURES, fixture_library, launch

NO_SYNC, SYNCWARP, SYNCTHREADS = range(3)
SITE = r"\S*mistakes\.cu:\d+"


@pytest.fixture
def library():
    return fixture_library("mistakes.cu")


def exchanges_correctly(library, flip, level, seed=0):
    out = np.zeros(64, np.int32)
    launch(library, "exchange", out, np.array([flip, level], np.int32), seed=seed)
    return np.array_equal(out, np.arange(64) ^ flip)


@pytest.mark.parametrize("seed", range(5))
def test_a_missing_barrier_changes_the_result(library, seed):
    assert exchanges_correctly(library, 32, SYNCTHREADS, seed)
    assert not exchanges_correctly(library, 32, SYNCWARP, seed)


@pytest.mark.parametrize("seed", range(5))
def test_a_missing_syncwarp_changes_the_result(library, seed):
    assert exchanges_correctly(library, 1, SYNCWARP, seed)
    assert not exchanges_correctly(library, 1, NO_SYNC, seed)


def test_every_block_starts_with_poisoned_shared_memory(library):
    out = np.zeros((10 * 64, 2), np.float32)
    launch(library, "read_before_write", out, blocks=10)
    assert (out.view(np.uint8) == 0xFF).all()


@pytest.mark.parametrize(
    ("entry", "threads", "message"),
    [
        (
            "exit_before_barrier",
            64,
            f"63 of 64 threads wait at __syncthreads at {SITE}, but thread 40 has exited",
        ),
        ("two_barriers", 64, "divergent barrier"),
        ("two_shuffles", 64, f"divergent warp.* __shfl_xor_sync at {SITE} but .* __shfl_xor_sync at {SITE}"),
        ("two_operations", 64, "divergent warp(?=.*__any_sync)(?=.*__all_sync)"),
        ("two_masks", 64, "but thread 3 waits at __syncwarp .* with mask 0x0000000f"),
        ("exit_before_shuffle", 64, "waits at __shfl_sync .* but thread 7 has exited"),
        ("barrier_or_vote", 64, "waits at __ballot_sync .* but thread 7 waits at __syncthreads"),
        ("whole_warp", 48, "thread 48 does not exist"),
        ("not_in_mask", 64, "not in its own mask 0x0000ffff"),
        ("read_outside_mask", 64, "thread 15 .* lane 16, which is outside its mask"),
    ],
)
def test_bad_synchronisation_is_reported(library, entry, threads, message):
    for seed in range(3):
        with pytest.raises(EmulatorError, match=message):
            launch(library, entry, blocks=4, threads=threads, seed=seed)
    assert exchanges_correctly(library, 32, SYNCTHREADS)  # a fault leaves nothing behind


def test_only_an_endless_spin_is_reported(library):
    done = np.zeros(50, np.int32)
    launch(library, "wait_for_previous_block", done, blocks=3)
    assert done.sum() == 3
    with pytest.raises(EmulatorError, match=f"endless spin at {SITE}"):
        launch(library, "wait_for_previous_block", done, blocks=50)


@pytest.mark.parametrize(
    ("entry", "blocks", "threads", "message"),
    [
        ("unbounded", 0, 32, "1 to 2147483647 blocks"),
        ("unbounded", 2**31, 32, "1 to 2147483647 blocks"),
        ("unbounded", 1, 0, "1 to 1024 threads"),
        ("unbounded", 1, 1025, "1 to 1024 threads"),
        ("bounded", 1, 97, "1 to 96 threads"),
        ("too_much_shared", 1, 32, "49153 bytes of static shared memory"),
        ("large_params", 1, 32, "4097 bytes of parameters exceed 4096"),
        ("absent", 1, 32, "no kernel named absent"),
    ],
)
def test_bad_launches_are_refused(library, entry, blocks, threads, message):
    with pytest.raises(EmulatorError, match=message):
        launch(library, entry, blocks=blocks, threads=threads)


@pytest.mark.parametrize(("entry", "threads"), [("unbounded", 1024), ("bounded", 96), ("all_shared", 256)])
def test_a_launch_at_the_limits_needs_only_the_right_parameters(library, entry, threads):
    library.launch(entry, bytes(32), 4, threads, seed=0)
    with pytest.raises(EmulatorError, match="takes 32 bytes of parameters, not 24"):
        library.launch(entry, bytes(24), 4, threads, seed=0)


def test_standard_headers_are_absent_as_under_nvrtc():
    with pytest.raises(EmulatorError, match="cstdint"):
        compile_library("#include <cstdint>", [], FIXTURES)
