import errno
import io
import os

import pytest
import torch

from splat.errors import UserError
from splat.io.atomic import atomic_write


class FullDisk(io.BytesIO):
    def write(self, data):
        if self.tell() + len(data) > 2000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return super().write(data)


def interrupt():
    raise KeyboardInterrupt


def test_the_file_appears_only_when_whole(tmp_path):
    with atomic_write(tmp_path / "new/a") as file:
        file.write(b"whole")
        assert not (tmp_path / "new/a").exists()
    assert [path.read_bytes() for path in (tmp_path / "new").iterdir()] == [b"whole"]


@pytest.mark.parametrize(
    ("fail", "raised", "message"),
    [
        (lambda: FullDisk().write(bytes(9999)), UserError, "cannot write .*a: No space left"),
        (lambda: torch.save(torch.zeros(9999), FullDisk()), UserError, "No space left"),
        (lambda: torch.zeros(2) @ torch.zeros(3), RuntimeError, None),
        (interrupt, KeyboardInterrupt, None),
    ],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, fail, raised, message):
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(raised, match=message), atomic_write(tmp_path / "a") as file:
        file.write(b"half")
        fail()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
