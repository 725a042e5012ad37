import pytest
import torch

from splat.config.compose import train_options
from splat.training.densify.dropout import dropout_for
from splat.training.setup import set_up

KEYS = {"device": "cpu", "steps": 1000, "max_splats": 3000}


def first_step(scene, **keys):
    """The trainer, and which splats it trained."""
    trainer = set_up(train_options(KEYS | keys), scene).trainer
    trainer.step()
    return trainer, trainer.state.population.moments.steps.flatten() > 0


def test_a_step_leaves_a_share_of_the_splats_alone(small_scene):
    (plain, seen), (guarded, kept) = (first_step(small_scene, dropout=share) for share in (0, 0.6))
    assert kept.sum() / seen.sum() == pytest.approx(0.7, abs=0.04)  # it starts at half of the share
    assert plain.context.schedule.rates(0).sh == 0.0014 > 2 * guarded.context.schedule.rates(0).sh


def test_fewer_photos_get_more_dropout_and_many_get_none(small_scene):
    shares = torch.tensor([dropout_for(photos) for photos in range(1, 100)])
    assert (shares.diff() <= 0).all() and shares[0] > 0.1 and not shares[40:].any()
    setup = set_up(train_options(KEYS), small_scene)
    assert setup.trainer.context.options.dropout == dropout_for(14) > 0 and "dropout=" in setup.summary
