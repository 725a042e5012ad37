import json

import pytest

from splat import train
from splat.demo import demo_cameras, write_demo
from tests.forked import run_python
from tests.scripts.running import SCRIPTS, run, table


def test_build_kernels_counts_the_variants():
    listing = run("build_kernels.py", "--list", "--module", "project", "--module", "blend").stdout
    assert f"project (cpu): {3 * 5 * 11 * 2 * 2 * 2} variants" in listing
    assert f"blend (cpu): {2 * 2 * 2 * 2 * (3 * 2 + 1) * 4} variants" in listing


def test_build_kernels_reports_each_selected_kernel():
    pytest.importorskip("cuda.bindings")
    report = run("build_kernels.py", "--target", "sm_90", "--module", "blend", "accum=none,avg").stdout
    rows = [line.split() for line in report.splitlines()[1:]]
    assert sorted((row[0], row[-2]) for row in rows) == [
        (f"blend_{way}", f"accum={accum}") for way in ("backward", "forward") for accum in ("avg", "none")
    ]
    assert all(16 < int(row[1]) < 256 and row[3:5] == ["0", "0"] for row in rows)


def test_build_kernels_refuses_a_lens_that_does_not_exist():
    result = run("build_kernels.py", "--module", "lens", "camera=fisheye", "distortion=rational")
    assert result.returncode == 2
    assert "thin_prism" in result.stderr


def test_the_benchmarks_stages_add_up_to_its_step(tmp_path):
    write_demo(tmp_path, {name: camera.resized(40, 30) for name, camera in demo_cameras(count=4).items()})
    (row,) = table(run("benchmark.py", tmp_path, "device=cpu", "steps=10", "max_splats=900"))
    stages = [float(row[name]) for name in list(row)[6:-1]]
    assert (row["Scene"], row["Splats"], len(stages)) == (tmp_path.name, "900", 8)
    assert sum(stages) == pytest.approx(float(row["ms/step"]), abs=0.05)
    assert min(stages) >= 0


@pytest.mark.slow
def test_a_busy_machine_trains_the_same_splats_and_its_kernels_are_timed(tmp_path):
    write_demo(tmp_path, {name: camera.resized(40, 30) for name, camera in demo_cameras(count=4).items()})
    words = tmp_path, "device=cpu", "steps=10", "max_splats=900", "--busy", "--json", tmp_path / "rows.json"
    assert len(table(run_python(SCRIPTS / "benchmark.py", *words, OMP_NUM_THREADS=2))) == 2
    idle, busy = json.loads((tmp_path / "rows.json").read_text())
    assert (idle["Busy cores"], busy["Busy cores"], busy["PSNR"]) == (0, 1, idle["PSNR"])
    assert min(busy[stage] for stage in ("Project", "Blend", "Step", "Densify", "Host")) > 0


@pytest.mark.slow
def test_the_team_is_timed_beside_openmp_with_a_count_in_exponent_form(tmp_path):
    write_demo(tmp_path, {name: camera.resized(40, 30) for name, camera in demo_cameras(count=4).items()})
    words = tmp_path, "steps=1e1", "max_splats=9e2", "--openmp", 2, "--json", tmp_path / "rows.json"
    assert len(table(run_python(SCRIPTS / "benchmark.py", *words, OMP_NUM_THREADS=2))) == 1
    (row,) = json.loads((tmp_path / "rows.json").read_text())
    assert min(row["Team seconds"], row["OpenMP seconds"], row["Team over OpenMP"]) > 0


@pytest.mark.slow
def test_each_stage_of_a_step_is_timed_beside_its_floor(tmp_path):
    write_demo(tmp_path, {name: camera.resized(40, 30) for name, camera in demo_cameras(count=4).items()})
    words = "device=cpu", "steps=10", "max_splats=900", "--floors", "--json", tmp_path / "rows.json"
    names = [row["Stage"] for row in table(run("benchmark.py", tmp_path, *words))]
    rows = dict(zip(names, json.loads((tmp_path / "rows.json").read_text()), strict=True))
    assert names == ["Project", "Bin", "Blend", "Loss", "Blend back", "Step", "All"]
    assert all(row["µs"] > 0 and row["Floor µs"] > 0 for row in rows.values())
    assert rows["Loss"]["MB"] == pytest.approx(40 * 30 * 31e-6)  # as in docs/cuda.md
    for name in ("Blend", "Loss", "Blend back"):
        assert rows[name]["Floor µs"] >= rows[name]["Arithmetic µs"] > 0


@pytest.mark.slow
def test_count_cuda_counts_one_step_and_leaves_the_run_alone(tmp_path):
    pytest.importorskip("cuda.bindings")
    scene, folder = tmp_path / "scene", tmp_path / "run"
    scene.mkdir()
    write_demo(scene, {name: camera.resized(40, 30) for name, camera in demo_cameras(count=4).items()})
    train(data=str(scene), output=str(folder), device="cpu", steps=10, max_splats=900, free_space=False)
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    lines = run("count_cuda.py", str(folder)).stdout.splitlines()
    counts = {name: cells for name, *cells in (line.strip("| ").split(" | ") for line in lines)}
    launches, shuffles, _, barriers, atomics, lanes = map(float, counts["`blend_backward`"][:6])
    assert (launches, barriers) == (1, 0)
    assert 0 < atomics <= 2 and atomics < lanes <= 12 * atomics <= shuffles + 0.1
    assert 0 < int(counts["Pixels hit, of those evaluated"][0].rstrip("%")) <= 100
    whole, split = (int(cell.replace(",", "")) for cell in counts["Instructions"])
    assert whole < split < 1.1 * whole
    assert before == {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.slow
def test_host_time_makes_the_launches_of_a_gpu_step():
    launches = float(run("host_time.py").stdout.split()[-2])
    assert 16 <= launches < 17
