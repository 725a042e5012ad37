"""The CPU's own sort and running sum, against torch's."""

import pytest
import torch

from splat.ops.sort import argsort_codes, rank_scores, running_sum_
from tests.ops.scenes import generator

pytestmark = [pytest.mark.only("cpu"), pytest.mark.parametrize("count", [0, 1, 300, 20_011])]
SPECIAL = [0.0, -0.0, 1e-42, -1e-42, 3e38, torch.inf, -torch.inf, torch.nan, -torch.nan]


def with_ties(values):
    return values[torch.randint(max(len(values), 1), values.shape, generator=generator(1))]


def test_scores_rank_as_in_torch(backend, count, set_threads):
    set_threads(3)
    scores = torch.randn(count, generator=generator(0)) ** 9
    scores[: 10 * len(SPECIAL)] = torch.tensor(10 * SPECIAL)[:count]
    scores = with_ties(scores)
    assert torch.equal(rank_scores(scores), scores.argsort(descending=True, stable=True))


@pytest.mark.parametrize("bits", [5, 17, 48])
def test_codes_sort_as_in_torch(backend, count, bits):
    codes = with_ties(torch.randint(2**bits, (count,), generator=generator(0)))
    assert torch.equal(argsort_codes(codes, bits), codes.argsort(stable=True))


def test_running_sum(backend, count):
    numbers = torch.randint(2**40, (count,), generator=generator(0))
    expected = numbers.cumsum(0)
    running_sum_(backend.workspace(), numbers)
    assert torch.equal(numbers, expected)
