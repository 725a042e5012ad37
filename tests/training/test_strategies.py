import math
from types import SimpleNamespace

import pytest
import torch
from scipy.spatial.transform import Rotation

from splat.config.compose import train_options
from splat.model.population import Population
from splat.ops.table import Table, bundle, unbundle
from splat.splats import Splats
from splat.training.densify import STRATEGIES
from splat.training.distributed.ranks import Ranks
from splat.training.member import Context
from splat.training.schedule import Schedule
from splat.training.state import State

STEP = 1800  # where growth ends, so the count goes straight to the cap


def random_splats(count):
    """The first colour channel numbers the splats, so that children can be traced."""
    generator = torch.Generator().manual_seed(0)
    means, scales, rotations = torch.randn(count, 10, generator=generator).split([3, 3, 4], 1)
    sh = torch.arange(count).float().view(-1, 1, 1).repeat(1, 4, 3)
    return Splats(means, 0.5 * scales - 3, rotations, torch.rand(count, generator=generator), sh)


def population_after(
    backend, name, splats, scores, max_splats, step=STEP, saliencies=None, run=(3000, 1, 200)
):
    """Adam's step counts start as 5, and the counts of steps that drew a splat as 7."""
    table = Table.from_splats(splats.to(backend.device))
    population = Population.of(table, lean=True)
    population.moments.steps.fill_(5)
    population.moments.drawn.fill_(7)
    saliencies = 0 * scores if saliencies is None else saliencies
    population.scores.copy_(bundle(torch.stack([2 * scores, torch.full_like(scores, 2), saliencies], 1)))
    options = train_options({"densify": name, "max_splats": max_splats})
    steps, batch, photos = run
    schedule, dataset = Schedule(options.optimizer, steps, batch), SimpleNamespace(train=range(photos))
    counts = torch.zeros(3, dtype=torch.int64, device=backend.device)
    context = Context(backend.workspace(), Ranks(backend.device), options, schedule, dataset, [], None, [])
    (strategy,) = (strategy for strategy in STRATEGIES if strategy.name == name)
    strategy(context, State(population, len(splats), None, step, counts)).after_interval()
    return population


def densified(*arguments, **keywords):
    """The new splats, each one's parent, and each one's Adam step count."""
    population = population_after(*arguments, **keywords)
    after = population.table.to_splats().to("cpu")
    return after, after.sh[:, 3, 0].long(), unbundle(population.moments.steps, len(after))[:, 0].cpu()


def test_error_splits_the_scored_along_their_longest_axis_and_drops_the_dead(backend):
    splats, scores = random_splats(100), torch.zeros(100)
    splats.opacity_logits[:3], splats.means[3], scores[:14] = -6, torch.nan, 1
    after, parents, steps = densified(backend, "error", splats, scores, 106)

    assert parents.bincount().tolist() == [0] * 4 + [2] * 10 + [1] * 86
    assert torch.equal(steps == 0, parents < 14)
    assert torch.equal(after.means[parents >= 14], splats.means[parents[parents >= 14]])
    for index in range(4, 14):
        children, scales = after[parents == index], splats.log_scales[index].exp()
        axes = torch.tensor(
            Rotation.from_quat(splats.rotations[index], scalar_first=True).as_matrix()
        ).float()
        offset = 0.66 * scales.max() * axes[:, scales.argmax()]
        torch.testing.assert_close(children.means, splats.means[index] + torch.stack([-offset, offset]))
        shrunk = scales * torch.where(scales == scales.max(), 0.55, 0.85)
        torch.testing.assert_close(children.log_scales.exp(), shrunk.expand(2, 3))
        opacity = 0.8 * splats.opacity_logits[index].sigmoid()
        torch.testing.assert_close(children.opacity_logits.sigmoid(), opacity.expand(2))


def test_error_replaces_the_least_salient_of_the_splats_that_were_drawn(backend):
    splats, scores, saliencies = random_splats(300), torch.zeros(300), torch.arange(-99.0, 201).clamp(min=0)
    scores[-7:] = 1
    population = population_after(backend, "error", splats, scores, 300, saliencies=saliencies)
    parents = population.table.to_splats().sh[:, 3, 0].long().cpu()
    copies = parents.bincount()
    assert copies.tolist() == [1] * 100 + [0] * 7 + [1] * 186 + [2] * 7  # 3.5% of the 200
    # The interval is half a pass over the photos.
    torch.testing.assert_close(population.saliencies().cpu(), (saliencies / 2 / copies)[parents])
    assert not population.mean_scores().any()
    assert (unbundle(population.moments.drawn, 300) == 7).all()


def test_a_splat_that_was_once_drawn_stays_known(backend):
    saliencies = torch.tensor([0, 1.5e-38, 1])
    population = population_after(backend, "error", random_splats(3), torch.ones(3), 3, saliencies=saliencies)
    assert sorted(population.saliencies().tolist()) == pytest.approx([0, 1e-30, 0.5], rel=1e-6, abs=0)


@pytest.mark.parametrize("name", ["error", "mcmc"])
@pytest.mark.parametrize(
    ("run", "last"),
    [((3000, 1, 200), 1800), ((30_000, 1, 200), 15_000), ((30_000, 1, 20), 7500), ((30_000, 5, 200), 3000)],
)
def test_growth_is_linear_to_a_share_of_the_run_or_a_number_of_passes(backend, name, run, last):
    counts = [
        len(population_after(backend, name, random_splats(100), torch.ones(100), 160, step, run=run))
        for step in (last - 200, last - 100, last)
    ]
    assert counts == [120, 130, 160]


def test_error_draws_parents_in_proportion_to_their_score(backend):
    scores = torch.tensor([1.0, 3.0]).repeat(10_000)
    _, parents, _ = densified(backend, "error", random_splats(20_000), scores, 21_000)
    assert (parents.bincount()[1::2] == 2).sum().item() == pytest.approx(750, abs=50)


@pytest.mark.parametrize(("name", "step"), [("error", STEP), ("mcmc", STEP), ("classic", 100)])
def test_the_last_splats_are_never_pruned(backend, name, step):
    splats = random_splats(40)
    splats.opacity_logits[:], splats.means[:20] = -20, torch.nan
    after, _, _ = densified(backend, name, splats, torch.ones(40), 50, step)
    assert len(after) > 0
    assert after.means.isfinite().all()


def test_mcmc_copies_follow_the_papers_formula(backend):
    splats = random_splats(60)
    splats.opacity_logits[:30] = -6
    after, parents, _ = densified(backend, "mcmc", splats, torch.zeros(60), 110)
    copies = parents.bincount()
    assert (len(after), copies[:30].sum(), len(copies)) == (110, 0, 60)
    assert 1 <= copies[30:].min() < copies.max() - 2
    for child, parent in enumerate(parents.tolist()):
        m, opacity = int(copies[parent]), splats.opacity_logits[parent].sigmoid().item()
        shared = 1 - (1 - opacity) ** (1 / m)
        terms = (
            math.comb(i - 1, k) * (-1) ** k * shared ** (k + 1) / (k + 1) ** 0.5
            for i in range(1, m + 1)
            for k in range(i)
        )
        assert after.opacity_logits[child].sigmoid().item() == pytest.approx(shared, rel=1e-5)
        torch.testing.assert_close(
            after.log_scales[child], splats.log_scales[parent] + math.log(opacity / sum(terms))
        )


def test_classic_clones_small_splits_large_and_prunes(backend):
    splats, scores = random_splats(40), torch.full((40,), 1e-4)
    splats.log_scales[:5], splats.opacity_logits[39], scores[:10] = -6, -6, 3e-4
    after, parents, _ = densified(backend, "classic", splats, scores, 100, step=100)
    assert parents.bincount().tolist() == [2] * 10 + [1] * 29
    split = (parents >= 5) & (parents < 10)
    assert torch.equal((after.means != splats.means[parents]).any(1), split)
    torch.testing.assert_close(after.log_scales, splats.log_scales[parents] - split[:, None] * math.log(1.6))
    assert len(densified(backend, "classic", splats, scores, 43, step=100)[0]) == 43

    reset, _, _ = densified(backend, "classic", splats, scores, 100, step=500)
    torch.testing.assert_close(reset.opacity_logits.sigmoid(), torch.full((49,), 0.01))
