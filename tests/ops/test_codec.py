"""Properties of the integer codes behind `precision=light`."""

from pathlib import Path

import pytest
import torch

from splat.backend.modules import Module
from splat.backend.variant import Axes
from tests.ops.scenes import generator, uniform

SOURCE = str(Path(__file__).with_name("codec_probe.h"))
PROBE = Module("codec_probe", Axes, {"cpu": SOURCE, "cuda": SOURCE})
SIGNED, RATIO = {8: 0, 16: 1}, {8: 2, 16: 3}
pytestmark = [pytest.mark.core, pytest.mark.parametrize("bits", [8, 16])]


def round_trip(backend, values, largest=None):
    values = values.float().to(backend.device)
    largest = values.abs() if largest is None else largest.to(backend.device)
    results = values.new_empty(4, len(values))
    backend.launch(
        PROBE, "round_trip", Axes(), values=values, largest=largest, results=results, key=3, count=len(values)
    )
    return results.cpu().double()


def test_signed_errors_are_under_one_unit_at_every_magnitude(backend, bits):
    rng = generator(0)
    largest = torch.cat(
        [
            10 ** uniform(rng, -28, 28, 5000),
            2.0 ** torch.arange(-90, 90),
            2.0 ** torch.arange(-90, 90) * 0.99999,
        ]
    )
    for values in (largest, -largest, largest * uniform(rng, -1, 1, len(largest))):
        errors = (round_trip(backend, values, largest)[SIGNED[bits]] - values).abs()
        assert (errors / largest).max() < 2.001 / (2 ** (bits - 1) - 1)


def test_ratio_errors_are_under_one_step_and_large_ratios_saturate(backend, bits):
    ratios = 2 ** uniform(generator(0), 0, 51, 5000)
    assert (round_trip(backend, ratios)[RATIO[bits]] / ratios - 1).abs().max() < {8: 0.2001, 16: 0.001}[bits]
    top = round_trip(backend, torch.tensor([1e30]))[RATIO[bits]].item()
    assert top == pytest.approx({8: 2**51, 16: 2**64}[bits], rel=1e-3)


@pytest.mark.parametrize("value", [-0.7312, 1e-4, 0.01234, 1.00002, 1.01, 77_777.7])
def test_rounding_has_no_bias(backend, bits, value):
    values, samples = torch.full((20_000,), value), 20_000
    results = round_trip(backend, values, values.abs().clamp(min=1))
    for row in [SIGNED[bits]] + [RATIO[bits]] * (value > 1):
        low, high = results[row].min(), results[row].max()
        # Rounding to nearest would give one value, and miss by many of these standard errors.
        share = ((values[0].double() - low) / (high - low)).item() if high > low else None
        if share is None:
            assert low.item() == pytest.approx(value, rel=5e-5)
        else:
            assert (results[row] == high).double().mean().item() == pytest.approx(
                share, abs=4 * (share * (1 - share) / samples) ** 0.5 + 1e-4
            )


def test_zero_is_exact_and_codes_are_fixed_points(backend, bits):
    largest = torch.cat([torch.zeros(100), 10 ** uniform(generator(0), -38, 30, 2000)])
    assert not round_trip(backend, torch.zeros_like(largest), largest)[SIGNED[bits]].any()
    assert (round_trip(backend, torch.ones(2000))[RATIO[bits]] == 1).all()  # a second moment of zero

    once = round_trip(backend, uniform(generator(1), -1, 1, 2000), torch.ones(2000))[SIGNED[bits]]
    assert torch.equal(round_trip(backend, once.flip(0), torch.ones(2000))[SIGNED[bits]], once.flip(0))


def test_numbers_that_are_not_finite_still_give_codes(backend, bits):
    results = round_trip(backend, torch.tensor([torch.nan, torch.inf, -torch.inf]))
    assert (results[[SIGNED[bits], RATIO[bits]]].abs() < 1e38).all()
