import pytest
import torch

from splat.backend.variant import Variant
from splat.config.compose import train_options
from splat.errors import UserError
from splat.training.memory import Estimate, available_bytes, estimate, max_splats_for
from splat.training.schedule import steps_for

DEFAULTS = train_options({})
CPU = torch.device("cpu")
NEEDS = Estimate(state_per_splat=700, peak_per_splat=1000, fixed=10**7)


@pytest.mark.parametrize(
    ("precision", "lean", "expected"),
    [
        ("full", True, 236 + 112 + 20),
        ("light", True, 146 + 56 + 8 + 20),
        ("full", False, 236 + 472 + 16),
        ("light", False, 146 + 146 + 11 + 16),
    ],
)
def test_bytes_per_splat_are_values_moments_scales_and_bookkeeping(precision, lean, expected):
    assert estimate(Variant(precision=precision, lean=lean), CPU, 0, 1, False).state_per_splat == expected


def test_the_presets_count_shrinks_to_fit_and_says_so():
    notes = []
    assert max_splats_for(DEFAULTS, 1_000_000, NEEDS, 10**10, 1, notes) == 1_000_000
    assert not notes
    assert max_splats_for(DEFAULTS, 1_000_000, NEEDS, 2 * 10**8, 1, notes) == 160_000
    assert "160,000" in notes[0]
    with pytest.raises(UserError, match="raise downscale"):
        max_splats_for(DEFAULTS, 1_000_000, NEEDS, 10**7, 1, notes)


def test_the_users_count_stands_with_a_warning():
    notes = []
    options = train_options({"preset": "standard", "max_splats": 500_000})
    assert max_splats_for(options, 1_000_000, NEEDS, 2 * 10**8, 1, notes) == 500_000
    assert "precision=light" in notes[0]


def test_a_first_count_that_cannot_fit_is_refused():
    with pytest.raises(UserError, match=r"init\.count=200000000 cannot fit.*about 3,640,722"):
        max_splats_for(train_options({"init.count": 2e8}), 1000, NEEDS, 2**32, 1, [])


def test_free_memory_is_plausible():
    assert 2**27 < available_bytes(CPU) < 2**46


def test_auto_follows_the_device_and_the_photos():
    budget, batched = DEFAULTS.budget, train_options({"batch": 2})
    assert [budget.downscale_for(device, 12e6) for device in ("cpu", "cuda")] == [5, 3]
    assert [budget.views_for("cuda", photos) for photos in (150, 600)] == [7500, 30_000]
    assert [budget.splats_for("cuda", n * 10**6) for n in (150, 300, 600)] == [750_000, 1_500_000, 3_000_000]
    assert (budget.views_for("cpu", 600), budget.splats_for("cpu", 600 * 10**6)) == (5000, 200_000)
    assert [steps_for(batched, 30_000, ranks) for ranks in (1, 3, 64)] == [15_000, 5000, 1000]
