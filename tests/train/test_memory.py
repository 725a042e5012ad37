import pytest
import torch

from splat.backend.variant import Variant
from splat.errors import UserError
from splat.train.memory import Estimate, available_bytes, estimate
from splat.train.options import TrainOptions
from splat.train.presets import with_max_splats

CPU = torch.device("cpu")
NEEDS = Estimate(state_per_splat=700, peak_per_splat=1000, fixed=10**7)


@pytest.mark.parametrize(("precision", "expected"), [("full", 708 + 12), ("light", 292 + 11 + 12)])
def test_bytes_per_splat_are_values_moments_scales_and_bookkeeping(precision, expected):
    assert estimate(Variant(precision=precision), CPU, 0, 1, False).state_per_splat == expected


def test_the_presets_count_shrinks_to_fit_and_says_so():
    notes = []
    assert with_max_splats(TrainOptions(preset="standard"), NEEDS, 10**10, notes).max_splats == 1_000_000
    assert not notes
    assert with_max_splats(TrainOptions(preset="standard"), NEEDS, 2 * 10**8, notes).max_splats == 160_000
    assert "160,000" in notes[0]
    with pytest.raises(UserError, match="raise downscale"):
        with_max_splats(TrainOptions(preset="standard"), NEEDS, 10**7, notes)


def test_the_users_count_stands_with_a_warning():
    notes = []
    options = TrainOptions(preset="standard", max_splats=500_000)
    assert with_max_splats(options, NEEDS, 2 * 10**8, notes).max_splats == 500_000
    assert "precision=light" in notes[0]


def test_free_memory_is_plausible():
    assert 2**27 < available_bytes(CPU) < 2**46
