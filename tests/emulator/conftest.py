import sys

import pytest


def pytest_runtest_setup():
    if sys.platform != "linux":
        pytest.skip("the emulator needs Linux")
