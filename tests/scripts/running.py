import subprocess
import sys
from pathlib import Path

SCRIPTS = Path(__file__).parents[2] / "scripts"


def run(name, *words):
    return subprocess.run([sys.executable, SCRIPTS / name, *words], capture_output=True, text=True)


def table(result):
    """The rows of the Markdown table that a script printed."""
    assert result.returncode == 0, result.stderr
    heading, _, *rows = (line.strip("| ").split(" | ") for line in result.stdout.splitlines())
    return [dict(zip(heading, row, strict=True)) for row in rows]
