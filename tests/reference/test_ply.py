import numpy as np
import pytest
from plyfile import PlyData, PlyElement

from tests.reference import read_ply


@pytest.mark.parametrize("rest", [0, 15])
def test_properties_are_found_by_name_and_sh_is_channel_major(tmp_path, rest):
    counts = {"f_dc": 3, "f_rest": 3 * rest, "scale": 3, "rot": 4}
    names = ["x", "y", "z", "opacity", *(f"{name}_{i}" for name in counts for i in range(counts[name]))]
    value = {name: names.index(name) for name in sorted(names)}
    vertices = np.array([tuple(value.values())], dtype=[(name, "f4") for name in value])
    PlyData([PlyElement.describe(vertices, "vertex")]).write(tmp_path / "one.ply")
    splats = read_ply(tmp_path / "one.ply")
    assert splats.means.tolist() == [[0, 1, 2]]
    assert splats.opacity_logits.tolist() == [3]
    assert splats.sh[0].tolist() == [[4, 5, 6], *([7 + i, 22 + i, 37 + i] for i in range(rest))]
    assert splats.log_scales.tolist() == [[value[f"scale_{i}"] for i in range(3)]]
    assert splats.rotations.tolist() == [[value[f"rot_{i}"] for i in range(4)]]
