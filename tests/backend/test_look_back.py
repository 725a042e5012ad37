"""A GPU runs a thousand blocks at once, so a block looks much further back than in the emulator."""

from pathlib import Path

import pytest
import torch

from splat.backend.modules import Module
from splat.backend.variant import Axes

PROBE = Module("look_back_probe", Axes, {"cuda": str(Path(__file__).with_name("look_back_probe.cu"))})
OWN_SUM, PREFIX_SUM = 1 << 30, -(1 << 31)


@pytest.mark.only("cuda")
@pytest.mark.parametrize("ticket", [0, 1, 32, 33, 100])
@pytest.mark.parametrize("unresolved", [0, 31, 32, 70, 100])
def test_a_warp_sums_back_to_the_nearest_prefix(backend, ticket, unresolved):
    sums = torch.randint(1000, (ticket + 1,), generator=torch.Generator().manual_seed(ticket))
    resolved = torch.arange(ticket + 1) < ticket - unresolved
    words = torch.where(resolved, sums.cumsum(0) + PREFIX_SUM, sums + OWN_SUM).int().to(backend.device)
    words[ticket] = 0
    before = words.new_empty(32)
    backend.launch(
        PROBE, "look_back", Axes(), 1, words=words, before=before, ticket=ticket, own=int(sums[-1])
    )
    assert before.tolist() == [sums[:-1].sum().item()] * 32
    assert words[ticket].item() == sums.sum().item() + PREFIX_SUM
