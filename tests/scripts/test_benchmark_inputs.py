import pytest

from splat import load_scene
from tests.scripts.running import run


@pytest.mark.slow
def test_it_times_both_encodings_and_builds_a_scene_of_links(tmp_path):
    assert run("benchmark_inputs.py", "--points", "1000", "--photos", "0").stdout.count("1,000 points") == 2
    run("benchmark_inputs.py", "--photos", "20", "--scene", tmp_path / "large")
    assert [view.camera.width for view in load_scene(tmp_path / "large").views] == [4000] * 20
    assert len({path.stat().st_ino for path in (tmp_path / "large/images").iterdir()}) == 8
