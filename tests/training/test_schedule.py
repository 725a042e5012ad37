import pytest

from splat.config.compose import train_options
from splat.ops.step import Rates
from splat.training.schedule import Schedule

OPTIMIZER = train_options({"optimizer.cooldown": 0}).optimizer
FIRST_RATES = Rates(2e-3, 0.065, 0.012, 0.08, 0.01, 0.0014)
LAST_RATES = Rates(2.2e-4, 0.02925, 0.00396, 0.08, 0.003, 0.0014)


def test_schedules_scale_with_the_steps():
    short, long = Schedule(OPTIMIZER, 100), Schedule(OPTIMIZER, 30_000)
    assert (short.rates(0), short.rates(100)) == (FIRST_RATES, pytest.approx(LAST_RATES))
    assert short.rates(50).mean == pytest.approx((FIRST_RATES.mean * LAST_RATES.mean) ** 0.5)
    assert (short.rates(37), short.sh_degree(37)) == (
        pytest.approx(long.rates(11_100)),
        long.sh_degree(11_100),
    )


def test_the_cooldown_ends_a_run_and_again_the_steps_that_are_added_to_it():
    cooled = Schedule(train_options({}).optimizer, 100)
    assert [cooled.rates(step).sh / 0.0014 for step in (0, 90, 95, 99)] == pytest.approx([1, 1, 0.5, 0.1])
    longer = cooled.resumed(100, 200, 1)
    assert [longer.rates(step).sh / 0.0014 for step in (100, 180, 190)] == pytest.approx([1, 1, 0.5])


def test_more_steps_stretch_the_rest_without_a_jump():
    stretched = Schedule(OPTIMIZER, 100).resumed(40, 340, 1)
    assert [stretched.progress(step) for step in (40, 190, 340)] == pytest.approx([0.4, 0.7, 1])
    assert stretched.resumed(200, 340, 1) == stretched


@pytest.mark.parametrize(("method", "sh"), [("lean", 1), ("adam", 0.5)])
def test_a_long_run_keeps_the_rates_of_opacity_and_of_the_lean_sh(method, sh):
    rates = Schedule.planned(train_options({"optimizer.method": method}).optimizer, 6000, batch=1).rates(0)
    shares = [rate / first for rate, first in zip(rates, FIRST_RATES, strict=True)]
    assert shares == pytest.approx([0.5, 0.5, 0.5, 1, 0.5, sh])


@pytest.mark.parametrize(("steps", "batch", "share"), [(7500, 1, 1), (30_000, 1, 0.25), (15_000, 4, 0.5)])
def test_the_lean_sh_travel_no_farther_in_a_very_long_run(steps, batch, share):
    assert Schedule.planned(OPTIMIZER, steps, batch).rates(0).sh == pytest.approx(share * FIRST_RATES.sh)


def test_long_runs_slow_down_and_batches_speed_up():
    short = Schedule.planned(OPTIMIZER, 1500, batch=1).rates(0)
    assert Schedule.planned(OPTIMIZER, 300, batch=1).rates(0) == short
    assert Schedule.planned(OPTIMIZER, 6000, batch=1).rates(0).mean == pytest.approx(short.mean / 2)
    assert Schedule.planned(OPTIMIZER, 375, batch=4).rates(0).sh == pytest.approx(short.sh * 2)
    assert Schedule.planned(OPTIMIZER, 1500, batch=1).resumed(9, 1500, batch=4).rates(0).sh == pytest.approx(
        short.sh * 2
    )
