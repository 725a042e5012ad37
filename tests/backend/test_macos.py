"""What the CPU back end does on a Mac, against mocks of Apple's compiler, its SDK and torch's wheel."""

import ctypes
import platform
import shlex
import shutil
import struct
import subprocess

import pytest
import torch

from splat.backend import cpu, openmp
from splat.backend.build import build
from splat.backend.modules import MEDIAN_LOSS, MODULES, TEAM
from splat.errors import UserError
from tests.cover import cover

# All that a kernel may take from the system. It takes nothing from libc++ or from an OpenMP runtime.
LIBSYSTEM = (
    "dyld_stub_binder, ___stack_chk_fail, ___stack_chk_guard, _clock_gettime, _pthread_atfork, "
    "_pthread_create, _pthread_mutex_lock, _pthread_mutex_unlock, _pthread_cond_wait, "
    "_pthread_cond_broadcast, "
    "_bzero, _memcpy, _memmove, _memset, _memset_pattern16, _atan2f, _exp2f, _log2f"
)
HEADERS = {
    "pthread.h": """
typedef struct Thread* pthread_t;
struct pthread_mutex_t { long signature; char opaque[56]; };
struct pthread_cond_t { long signature; char opaque[40]; };
#define PTHREAD_MUTEX_INITIALIZER {0x32AAABA7, {0}}
#define PTHREAD_COND_INITIALIZER {0x3CB0B1BB, {0}}
extern "C" {
int pthread_create(pthread_t*, const void*, void* (*)(void*), void*);
int pthread_atfork(void (*)(), void (*)(), void (*)());
int pthread_mutex_lock(pthread_mutex_t*), pthread_mutex_unlock(pthread_mutex_t*);
int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*), pthread_cond_broadcast(pthread_cond_t*);
}
""",
    "time.h": """
struct timespec { long tv_sec, tv_nsec; };
enum clockid_t { CLOCK_MONOTONIC = 6 };
extern "C" int clock_gettime(clockid_t, timespec*);
""",
}


@pytest.fixture(autouse=True)
def apple_silicon(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.delenv("SPLAT_CPU_LANES", raising=False)


@pytest.fixture
def install_compiler(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "c++").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "c++").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))

    return install


@pytest.mark.parametrize("knows_native", [True, False])
def test_the_command_has_no_flag_that_apple_clang_refuses(install_compiler, knows_native):
    refused = "-fopenmp*|-march=native" + ("" if knows_native else "|-mcpu=native")
    install_compiler(
        f"for word; do case $word in {refused}) exit 1;; esac; done; echo '#define __ARM_NEON 1'"
    )
    toolchain = cpu.cpu_toolchain()
    assert ("-mcpu=native" in toolchain.command, toolchain.target.lanes) == (knows_native, 4)


def test_a_mac_without_developer_tools_is_told_how_to_get_them(install_compiler):
    install_compiler("echo 'No developer tools were found' >&2; exit 1")  # /usr/bin/c++ exists all the same
    with pytest.raises(UserError, match=r"(?s)xcode-select --install.*No developer tools"):
        cpu.cpu_toolchain()


@pytest.mark.parametrize("has_openmp", [True, False])
def test_openmp_is_found_at_the_end_of_the_wheels_chain_of_libraries(tmp_path, monkeypatch, has_openmp):
    chain = ["lib/libomp.dylib", "lib/libtorch_cpu.dylib", "lib/libtorch_python.dylib", "_C.darwin.so"]
    (tmp_path / "lib").mkdir()
    source, linked = f"void {'GOMP_parallel' if has_openmp else 'other'}() {{}} void link0() {{}}", []
    for depth, name in enumerate(chain):
        command = ["cc", "-shared", "-fPIC", "-o", tmp_path / name, "-xc", "-", "-xnone", *linked]
        subprocess.run(command, input=source, text=True, check=True)
        source, linked = f"void link{depth}(); void link{depth + 1}() {{ link{depth}(); }}", [tmp_path / name]

    monkeypatch.setattr(torch._C, "__file__", str(tmp_path / chain[-1]))
    found = ctypes.cast(openmp.symbol.__wrapped__("GOMP_parallel"), ctypes.c_void_p).value
    libomp = ctypes.CDLL(str(tmp_path / chain[0]))
    assert found == (ctypes.cast(libomp.GOMP_parallel, ctypes.c_void_p).value if has_openmp else None)


def write_sdk(folder):
    (folder / "usr/include").mkdir(parents=True)
    for name, text in HEADERS.items():
        (folder / "usr/include" / name).write_text(text)
    (folder / "usr/lib").mkdir()
    for name, symbols in [("libSystem", LIBSYSTEM), ("libc++", "")]:
        (folder / f"usr/lib/{name}.tbd").write_text(
            f"--- !tapi-tbd\ntbd-version: 4\ntargets: [arm64-macos]\ninstall-name: /usr/lib/{name}.dylib\n"
            f"exports:\n  - targets: [arm64-macos]\n    symbols: [{symbols}]\n...\n"
        )


@pytest.mark.skipif(not (shutil.which("clang++") and shutil.which("lld")), reason="needs Clang and LLD")
def test_kernels_link_for_apple_silicon(tmp_path, monkeypatch, pytestconfig):
    write_sdk(tmp_path)
    target = ["--target=arm64-apple-macos14", "-isysroot", str(tmp_path), "-stdlib=libc++", "-fuse-ld=lld"]
    # A Mac's own threads have stacks of 512 KiB.
    monkeypatch.setenv("CXX", shlex.join(["clang++", *target, "-Wframe-larger-than=131072"]))
    monkeypatch.setenv("SPLAT_CACHE", str(tmp_path / "cache"))
    toolchain = cpu.cpu_toolchain()
    modules = (
        [m for m in MODULES if "cpu" in m.sources] if pytestconfig.getoption("all") else [MEDIAN_LOSS, TEAM]
    )
    units = [m.unit(toolchain.target, v) for m in modules for v in cover(m.variant_type, m.axes("cpu"), 1)]
    for built in build(toolchain, units):
        assert built.log.read_text() == ""
        mach_o_64, arm64, dynamic_library = 0xFEEDFACF, 0x0100000C, 6
        assert struct.unpack_from("<II4xI", built.binary.read_bytes()) == (mach_o_64, arm64, dynamic_library)
