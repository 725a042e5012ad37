"""A process group of one, which needs no second GPU: NCCL on cuda, and gloo elsewhere."""

import socket
from unittest.mock import Mock

import pytest
import torch
import torch.distributed as dist

from splat import train
from splat.training.distributed.ranks import Ranks, leave_ranks
from tests.training.test_ranks import free_port

pytestmark = pytest.mark.collective


@pytest.fixture
def as_under_torchrun(monkeypatch):
    """Calling it gives this process the environment of `torchrun --nproc-per-node=1`."""

    def enter():
        environment = {"TORCHELASTIC_RUN_ID": "test", "RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}
        environment |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        environment |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), socket.if_indextoname(1))
        for name, value in environment.items():
            monkeypatch.setenv(name, value)

    yield enter
    leave_ranks()


def test_it_trains_as_a_lone_process_does(backend, small_scene, as_under_torchrun, monkeypatch, tmp_path):
    keys = {"device": backend.device.type, "steps": 6, "max_splats": 600}
    alone = train(small_scene, output=tmp_path / "alone", **keys).metrics
    assert not dist.is_initialized()

    as_under_torchrun()
    calls = {
        name: Mock(wraps=getattr(dist, name))
        for name in ("all_gather", "all_reduce", "broadcast_object_list")
    }
    for name, call in calls.items():
        monkeypatch.setattr(dist, name, call)
    joined = train(small_scene, output=tmp_path / "joined", **keys).metrics

    assert dist.get_backend() == ("nccl" if backend.device.type == "cuda" else "gloo")
    assert calls["all_gather"].call_count > keys["steps"] and all(call.called for call in calls.values())
    assert joined["splats"] == alone["splats"]
    assert joined["psnr"] == pytest.approx(alone["psnr"], abs=0.1)


def test_rows_of_every_stored_type_survive_an_exchange(backend, as_under_torchrun):
    """Training has no rows to send with one rank, so this makes the call itself."""
    as_under_torchrun()
    ranks = Ranks.join(backend.device.type)
    for dtype in (torch.float32, torch.int16, torch.uint8):
        for count in (0, 1000):
            sent = torch.randint(1, 256, (count, 13), device=ranks.device).to(dtype)
            received = torch.zeros_like(sent)
            ranks.exchange(sent, [count], received, [count])
            assert torch.equal(received, sent)


def test_a_rank_variable_alone_makes_no_group(monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "1")
    assert not Ranks.join("cpu").joined and not dist.is_initialized()
