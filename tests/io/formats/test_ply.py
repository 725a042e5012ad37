import numpy as np
import plyfile
import pytest
import torch

from splat.errors import UserError
from splat.io.formats import load_splats, save_splats
from splat.splats import Splats
from tests.shared import shared

FIELDS = ("means", "log_scales", "rotations", "opacity_logits", "sh")


def random_splats(count, degree, primitive="3dgs"):
    generator = torch.Generator().manual_seed(0)
    shapes = [(3,), (3,), (4,), (), ((degree + 1) ** 2, 3)]
    return Splats(*(torch.randn(count, *shape, generator=generator) for shape in shapes), primitive)


def assert_equal(first, second):
    assert first.primitive == second.primitive
    for name in FIELDS:
        assert torch.equal(getattr(first, name), getattr(second, name)), name


@pytest.mark.parametrize(
    ("count", "degree", "primitive"),
    [(0, 3, "3dgs"), (1, 0, "mip"), (20000, 1, "3dgut"), (5, 2, "3dgs"), (5, 4, "3dgs")],
)
def test_round_trip(tmp_path, count, degree, primitive):
    splats = random_splats(count, degree, primitive)
    splats.means.requires_grad_()
    save_splats(splats, tmp_path / "new/a.ply")
    assert_equal(load_splats(tmp_path / "new/a.ply"), splats)


def test_the_layout_is_the_usual_one(tmp_path):
    splats = random_splats(2, 1)
    save_splats(splats, tmp_path / "a.ply", offset=(500000.123456789, 5e6, 0))
    ply = plyfile.PlyData.read(tmp_path / "a.ply")
    rows = ply["vertex"].data
    assert " ".join(rows.dtype.names) == (
        f"x y z nx ny nz f_dc_0 f_dc_1 f_dc_2 {' '.join(f'f_rest_{i}' for i in range(9))} "
        "opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"
    )
    assert rows["f_rest_5"].tolist() == splats.sh[:, 3, 1].tolist()  # green's last
    assert "offset 500000.123456789 5000000.0 0.0" in ply.comments


@pytest.mark.parametrize("options", [{"text": True}, {"byte_order": ">"}])
def test_other_encodings_and_property_orders(tmp_path, options):
    splats = random_splats(4, 1)
    save_splats(splats, tmp_path / "a.ply")
    rows = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"].data
    names = sorted(set(rows.dtype.names) - {"nx", "ny", "nz"})
    shuffled = np.rec.fromarrays([rows[name].astype("f8") for name in names], names=names)
    plyfile.PlyData([plyfile.PlyElement.describe(shuffled, "vertex")], **options).write(tmp_path / "b.ply")
    assert_equal(load_splats(tmp_path / "b.ply"), splats)


def test_rows_that_are_not_finite_are_dropped_and_counted(tmp_path):
    splats = random_splats(4, 1)
    splats.sh[1, 2, 0], splats.means[3, 0] = torch.nan, torch.inf
    save_splats(splats, tmp_path / "a.ply")
    with pytest.warns(UserWarning, match="dropped 2 of 4"):
        assert_equal(load_splats(tmp_path / "a.ply"), splats[::2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-5], "is damaged"),
        (lambda data: data[:100], "is damaged"),
        (lambda data: data.replace(b"vertex 4", b"vertex 4000000000000"), "is damaged"),
        (lambda data: b"", "not a PLY"),
        (lambda data: data.replace(b"scale_2", b"other"), "lacks scale_2"),
        (lambda data: data.replace(b"f_rest_8", b"other"), "8 f_rest"),
        (
            lambda data: data.replace(b"f_dc", b"a").replace(b"scale", b"b").replace(b"rot", b"c"),
            "point cloud",
        ),
    ],
)
def test_other_files_are_named_for_what_they_are(tmp_path, change, message):
    path = tmp_path / "a.ply"
    save_splats(random_splats(4, 1), path)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(UserError, match=rf"a\.ply .*{message}"):
        load_splats(path)


@pytest.mark.parametrize(("name", "count"), [("inria_7000.ply", 9080), ("train_3points.ply", 3)])
def test_files_from_other_programs_survive_a_round_trip(tmp_path, name, count):
    splats = load_splats(shared(f"splats/{name}"))
    assert (len(splats), splats.sh_degree) == (count, 3)
    save_splats(splats, tmp_path / name)
    ours, theirs = (
        plyfile.PlyData.read(path)["vertex"].data for path in (tmp_path / name, shared(f"splats/{name}"))
    )
    assert ours.dtype == theirs.dtype
    assert all((ours[key] == theirs[key]).all() for key in ours.dtype.names if key not in ("nx", "ny", "nz"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("splats/guitar.compressed.ply", "compressed"),
        ("models/nerfstudio_transforms/sparse_pc.ply", "point cloud"),
    ],
)
def test_real_files_of_other_kinds(name, message):
    with pytest.raises(UserError, match=f"is a .*{message}"):
        load_splats(shared(name))
