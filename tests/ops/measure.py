"""Error measures. `--errors` prints the worst value that each named check has met."""

import torch

WORST = {}


def assert_small(name, errors, tolerance):
    errors = errors.flatten().nan_to_num(torch.inf)
    worst = errors.max().item() if len(errors) else 0.0
    WORST[name] = max(WORST.get(name, (0, 0)), (worst, tolerance))
    assert worst <= tolerance, f"{name}: error {worst:.3g} at {errors.argmax()} of {len(errors)}"


def assert_near(name, actual, expected, tolerance, scale=1.0):
    """Element by element, relative to `scale` plus the expected value."""
    assert actual.shape == expected.shape
    actual, expected = actual.detach().cpu().double(), expected.detach()
    assert_small(name, (actual - expected).abs() / (expected.abs() + scale), tolerance)


def assert_rows_near(name, actual, expected, tolerance, conditioning=1):
    """Splat by splat, each relative to its own length, so that a large row cannot hide a small one.

    A row that is small only because its terms cancel keeps their rounding, hence the share of the median.
    `tolerance` is for the worst row, and the typical row must be fifty times better.
    """
    assert actual.shape == expected.shape
    if not expected.numel():
        return
    actual, expected = (rows.detach().cpu().double().reshape(len(rows), -1) for rows in (actual, expected))
    lengths = expected.norm(dim=1)
    typical = lengths[lengths > 0].median() if lengths.any() else 1e-30
    errors = (actual - expected).norm(dim=1) / (lengths + 0.1 * typical) / conditioning
    assert_small(name, errors, tolerance)
    if lengths.count_nonzero() >= 20:
        assert_small(f"{name} (median)", errors[lengths > 0].median(), tolerance / 50)
