import pytest

from splat.cli.main import main
from tests.cli.tiny import write_tiny_scene


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    return write_tiny_scene(tmp_path_factory.mktemp("scene"))


@pytest.fixture
def splat(capsys, monkeypatch, tmp_path):
    """Runs a command line in an empty folder, checks its status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        capsys.readouterr()
        try:
            found = main(words)
        except SystemExit as exit:
            found = exit.code
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run
