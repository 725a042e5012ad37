import subprocess
import sys
from pathlib import Path

import pytest
import torch

from splat import train
from splat.demo import demo_cameras, write_demo

SCRIPTS = Path(__file__).parents[2] / "scripts"


def run(name, *words):
    return subprocess.run([sys.executable, SCRIPTS / name, *words], capture_output=True, text=True)


def test_build_kernels_counts_the_variants():
    listing = run("build_kernels.py", "--list", "--module", "project", "--module", "blend").stdout
    assert f"project (cpu): {3 * 5 * 11 * 2} variants" in listing
    assert f"blend (cpu): {2 * 2 * 2 * 2 * 3 * 4} variants" in listing


def test_build_kernels_reports_each_selected_kernel():
    pytest.importorskip("cuda.bindings")
    table = run("build_kernels.py", "--target", "sm_90", "--module", "blend", "accum=none,avg").stdout
    rows = [line.split() for line in table.splitlines()[1:]]
    assert sorted((row[0], row[-1]) for row in rows) == [
        (f"blend_{way}", f"accum={accum}") for way in ("backward", "forward") for accum in ("avg", "none")
    ]
    assert all(16 < int(row[1]) < 256 and row[3:5] == ["0", "0"] for row in rows)


def test_build_kernels_refuses_a_lens_that_does_not_exist():
    result = run("build_kernels.py", "--module", "lens", "camera=fisheye", "distortion=rational")
    assert result.returncode == 2
    assert "thin_prism" in result.stderr


def test_the_benchmarks_stages_add_up_to_its_step(tmp_path):
    write_demo(tmp_path, {name: camera.resized(40, 30) for name, camera in demo_cameras(count=4).items()})
    lines = run("benchmark.py", str(tmp_path), "device=cpu", "steps=10", "max_splats=900").stdout.splitlines()
    row = dict(zip(*(line.strip("| ").split(" | ") for line in lines[::2]), strict=True))
    stages = [float(row[name]) for name in list(row)[6:-1]]
    assert (row["Scene"], row["Splats"], len(stages)) == (tmp_path.name, "900", 8)
    assert sum(stages) == pytest.approx(float(row["ms/step"]), abs=0.05)
    assert min(stages) >= 0


@pytest.mark.slow
def test_count_cuda_counts_one_step_and_leaves_the_run_alone(tmp_path):
    pytest.importorskip("cuda.bindings")
    scene, folder = tmp_path / "scene", tmp_path / "run"
    scene.mkdir()
    write_demo(scene, {name: camera.resized(40, 30) for name, camera in demo_cameras(count=4).items()})
    train(data=str(scene), output=str(folder), device="cpu", steps=10, max_splats=900, free_space=False)
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    lines = run("count_cuda.py", str(folder)).stdout.splitlines()
    table = {name: cells for name, *cells in (line.strip("| ").split(" | ") for line in lines)}
    launches, shuffles, _, barriers, atomics, lanes = map(float, table["`blend_backward`"][:6])
    assert (launches, barriers) == (1, 0)
    assert 0 < atomics <= 2 and atomics < lanes <= 12 * atomics <= shuffles + 0.1
    assert 0 < int(table["Pixels hit, of those evaluated"][0].rstrip("%")) <= 100
    assert before == {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.skipif(torch.cuda.is_available(), reason="it would run in earnest")
def test_gpu_check_without_a_gpu_says_so():
    result = run("gpu_check.py")
    assert (result.returncode, "no CUDA device" in result.stderr) == (2, True)
