"""version_1.yaml is the config.yaml of a run of release 0.1.0, with only its `data` changed."""

import os
from pathlib import Path

import pytest
import yaml

from splat.config import stored
from splat.config.compose import changed_options, train_options
from splat.config.stored import config_text, fresh_options, read_config, stored_form, stored_options
from splat.errors import UserError

VERSION_1 = Path(__file__).with_name("version_1.yaml")


def resolved(**keys):
    return train_options(keys).resolved(steps=20, max_splats=1000, downscale=1, accum="none")


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return tmp_path / "config.yaml"

    return save


def test_version_1_gets_the_numbers_that_its_release_had_in_code():
    options = read_config(VERSION_1)
    assert (options.output, options.background, options.loss["opacity"]) == ("12e4567", "1e5000", 1e-5)
    assert (options.budget.views, options.budget.max_splats) == (1500, 50_000)
    assert options.densify.numbers == {"ends": 0.83, "growth_ends": 0.6, "growth_passes": 1e9, "noise": 1e5}
    rates, decay = options.optimizer.lr, options.optimizer.decay
    assert (rates.means, rates.scales, decay.scales, decay.rotations) == (0.002, 0.045, 0.011 / 0.045, 4 / 12)
    assert fresh_options(VERSION_1) == options.reopened()


def test_an_absent_key_never_takes_todays_default(monkeypatch):
    today = train_options({"optimizer.lr.means": 1, "free_space": False, "learned.poses.pull": 1})
    today = today.from_keys(today.as_keys() | {"loss.newer": 5})
    monkeypatch.setattr(stored, "train_options", lambda keys: today)
    content = yaml.safe_load(VERSION_1.read_bytes())
    del content["free_space"]
    options = stored_options(content)
    assert (options.optimizer.lr.means, options.free_space) == (0.002, True)
    assert (options.learned["poses"]["pull"], options.loss["newer"]) == (0.01, 0)


@pytest.mark.parametrize("strategy", ["error", "mcmc", "classic", "none"])
def test_every_key_has_a_former_value(strategy):
    content = {
        "steps": 1,
        "max_splats": 1,
        "downscale": 1,
        "densify": {"strategy": strategy, "accum": "none"},
    }
    assert stored_options(content).as_keys().keys() == train_options({"densify": strategy}).as_keys().keys()


@pytest.mark.parametrize(
    "text",
    [
        "12e4567",
        "1.10",
        "${x}",
        "\\${x",
        "yes",
        "null",
        "~",
        "???",
        "a: b #",
        "写\n\x85",
        os.fsdecode(b"\xe9"),
    ],
)
def test_text_comes_back_as_it_was(saved, text):
    options = resolved(output=text, data=text)
    assert options.output == text
    assert read_config(saved(config_text(options))) == options == stored_options(stored_form(options))
    assert (
        changed_options(options, {"seed": 1}).data == fresh_options(saved(config_text(options))).data == text
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_reads_the_same(saved, encoding):
    text = config_text(resolved()).replace("steps: 20", "steps: 2e1").replace("\n", "\r\n")
    assert read_config(saved(text, encoding)) == resolved()
    assert fresh_options(saved(text, encoding)) == resolved().reopened()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version: 2", "version: 3", "upgrade"),
        ("  ssim:", "  sim:", "did you mean loss.ssim"),
        ("strategy: error", "strategy: eror", "choose from"),
        ("seed: 0", "seed: 0\nseed: 1", "seed twice"),
        ("checkpoint_seconds: 300.0", "", "cut short"),
    ],
)
def test_a_faulty_edit_is_named(saved, old, new, cause):
    with pytest.raises(UserError, match=f"config.yaml: .*{cause}"):
        read_config(saved(config_text(resolved()).replace(old, new)))


def test_a_run_keeps_its_numbers_unless_the_strategy_changes():
    run = resolved(densify={"strategy": "mcmc", "noise": 5})
    assert changed_options(run, {"densify": "mcmc", "steps": None}) == run.reopened()
    assert changed_options(run, {"densify": "error"}).densify == train_options({}).densify
