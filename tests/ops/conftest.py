"""A test that takes `variant` and does not choose its own runs on a cover of all axes."""

from tests.cover import strength
from tests.ops.variants import covering, parameters


def pytest_generate_tests(metafunc):
    if "variant" in metafunc.fixturenames and not any(
        "variant" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")
    ):
        metafunc.parametrize("variant", parameters(covering(strength(metafunc.config)), core=True))
