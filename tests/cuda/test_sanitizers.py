"""Runs the real locks and guards on the CPU, under ThreadSanitizer and AddressSanitizer.

A GPU usually gets the right totals from a lock that lacks a fence. ThreadSanitizer reports the
missing order whether or not it did harm, and the planted faults show that it would.
"""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

KERNELS = Path(__file__).parents[2] / "sklearn_gpulock" / "_cuda"
HOST = Path(__file__).parent / "host"
COMPILER = shlex.split(os.environ.get("CXX") or "c++")
TIMEOUT_SECONDS = 120

THREAD, ADDRESS = "thread", "address,undefined"
SANITIZER_OPTIONS = {
    "TSAN_OPTIONS": "halt_on_error=1",
    # The leak check needs ptrace, which containers often forbid, and kernels allocate nothing.
    "ASAN_OPTIONS": "detect_leaks=0",
    "UBSAN_OPTIONS": "halt_on_error=1",
}

SCOPES = ("block", "device")
CLUSTER_SPIN = "ClusterLocks<SpinLock>"
CLUSTER_TICKET = "ClusterLocks<TicketLock>"
DIMENSION_SPIN = "DimensionLocks<SpinLock>"
DIMENSION_TICKET = "DimensionLocks<TicketLock>"
ATOMICS = "Atomics"
GUARDS = (CLUSTER_SPIN, CLUSTER_TICKET, DIMENSION_SPIN, DIMENSION_TICKET, ATOMICS)

# The instruction that each stand-in imitates, apart from its order, scope and state space.
OPERATIONS = {
    "load_relaxed": "ld.u32",
    "load_acquire": "ld.u32",
    "exchange_acquire": "atom.exch.b32",
    "store_release": "st.u32",
    "add_release": "red.add.u32",
}
REACH = {"cta": "Scope::Block", "gpu": "Scope::Device", "sys": "Scope::Device"}


@dataclass(frozen=True)
class Fault:
    guard: str
    correct: str
    faulty: str
    file: str = "accumulate/guards.cuh"
    scopes: tuple[str, ...] = SCOPES
    sanitizer: str = THREAD
    report: str = "ThreadSanitizer: data race"

    def plant(self, folder):
        path = folder / self.file
        source = path.read_text()
        assert self.correct in source, f"{self.file} no longer contains {self.correct!r}"
        path.write_text(source.replace(self.correct, self.faulty))


def column_too_many(guard):
    report = "AddressSanitizer: heap-buffer-overflow"
    return Fault(guard, "column < n_", "column <= n_", sanitizer=ADDRESS, report=report)


BARRIER_AFTER_ACQUIRE = "__syncwarp();  // no lane may read"
BARRIER_BEFORE_RELEASE = "__syncwarp();  // every lane's stores"
VOTE_AND_SHUFFLE = "across_lanes(int(__any_sync(WHOLE_WARP, true)), Sum());  //"

FAULTS = {
    "no-cluster-lock": Fault(CLUSTER_SPIN, "while (!lock.try_enter())", "while (false)"),
    "no-dimension-lock": Fault(DIMENSION_SPIN, " && lock.try_enter()", ""),
    "relaxed-spin-release": Fault(CLUSTER_SPIN, "st.release.", "st.relaxed.", "runtime/ptx.cuh"),
    "relaxed-spin-acquire": Fault(
        DIMENSION_SPIN, "atom.acquire.", "atom.relaxed.", "runtime/ptx.cuh"
    ),
    "relaxed-ticket-release": Fault(
        DIMENSION_TICKET, "red.release.", "red.relaxed.", "runtime/ptx.cuh"
    ),
    "relaxed-ticket-acquire": Fault(
        CLUSTER_TICKET, "ld.acquire.", "ld.relaxed.", "runtime/ptx.cuh"
    ),
    "release-reaches-one-block": Fault(
        CLUSTER_SPIN,
        "release.gpu",
        "release.cta",
        "runtime/ptx.cuh",
        ("device",),
        report="its own block",
    ),
    "no-barrier-after-acquire": Fault(CLUSTER_SPIN, BARRIER_AFTER_ACQUIRE, "//"),
    "no-barrier-before-release": Fault(CLUSTER_SPIN, BARRIER_BEFORE_RELEASE, "//"),
    # This one also shows that the stand-in's votes and shuffles order no memory.
    "vote-and-shuffle-as-barrier": Fault(CLUSTER_TICKET, BARRIER_BEFORE_RELEASE, VOTE_AND_SHUFFLE),
    "no-carry-between-halves": Fault(
        ATOMICS, "high + wrapped", "high", scopes=("block",), report="wrong totals"
    ),
    "cluster-column-too-many": column_too_many(CLUSTER_SPIN),
    "dimension-column-too-many": column_too_many(DIMENSION_SPIN),
}


def qualifiers_of(wrapper, ptx):
    """The C++ declaration of the order and scope of a wrapper's two instructions."""
    body = re.search(rf"^__device__ [^\n]* {wrapper}\(.*?^}}", ptx, re.DOTALL | re.MULTILINE)
    assert body, f"ptx.cuh no longer defines {wrapper}"
    branches = re.search(r"\(scope == Scope::Block\) \{(.*)\} else \{(.*)", body[0], re.DOTALL)
    assert branches, f"{wrapper} no longer has a branch for each scope"
    entries = []
    for branch, space in zip(branches.groups(), ["shared", "global"], strict=True):
        instruction = re.search(
            rf'asm volatile\("(\w+)\.(\w+)\.(cta|gpu|sys)\.{space}\.(\S+) [^;]*;"[^;]*"memory"\)',
            branch,
        )
        assert instruction, f"{wrapper} needs an order, a scope, .{space} and a memory clobber"
        opcode, order, scope, suffix = instruction.groups()
        assert f"{opcode}.{suffix}" == OPERATIONS[wrapper]
        entries.append(f"{{__ATOMIC_{order.upper()}, {REACH[scope]}}}")
    return f"constexpr Qualifiers {wrapper.upper()}[] = {{{', '.join(entries)}}};\n"


def execute(*command):
    return subprocess.run(
        command,
        env=os.environ | SANITIZER_OPTIONS,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )


def compile_program(source, sanitizer, *options):
    # Unoptimized code builds soonest, and keeps every access for the sanitizer to see.
    flags = ["-std=c++20", "-O0", "-g1", "-pthread", f"-fsanitize={sanitizer}"]
    return execute(*COMPILER, *flags, *options, source, "-o", source.with_suffix(""))


@functools.cache
def launcher():
    """Older sanitizers crash at random on kernels that randomize many address bits."""
    fixed_addresses = ("setarch", os.uname().machine, "-R")
    is_allowed = shutil.which("setarch") and execute(*fixed_addresses, "true").returncode == 0
    return fixed_addresses if is_allowed else ()


@functools.cache
def why_unavailable(sanitizer):
    if sys.platform != "linux":
        return "the stand-in for CUDA's threads needs Linux"
    if shutil.which(COMPILER[0]) is None:
        return f"there is no C++ compiler named {COMPILER[0]}"
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "empty.cpp"
        source.write_text("int main() {}\n")
        result = compile_program(source, sanitizer)
        if result.returncode == 0:
            result = execute(*launcher(), source.with_suffix(""))
    return f"-fsanitize={sanitizer} does not work: {result.stderr}" if result.returncode else None


def build_driver(folder, guard, sanitizer, fault=None):
    if reason := why_unavailable(sanitizer):
        if os.environ.get("SKLEARN_GPULOCK_REQUIRE_SANITIZERS") == "1":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)

    shutil.copytree(KERNELS, folder, ignore=shutil.ignore_patterns("*.py*"), dirs_exist_ok=True)
    if fault is not None:
        fault.plant(folder)
    ptx = (folder / "runtime/ptx.cuh").read_text()
    (folder / "qualifiers.h").write_text("".join(qualifiers_of(name, ptx) for name in OPERATIONS))
    shutil.copytree(HOST, folder, dirs_exist_ok=True)  # its headers replace those of the same path
    result = compile_program(folder / "driver.cpp", sanitizer, f"-I{folder}", f"-DGUARD={guard}")
    assert result.returncode == 0, result.stderr
    return folder / "driver"


@pytest.mark.parametrize("sanitizer", [THREAD, ADDRESS])
@pytest.mark.parametrize("guard", GUARDS)
def test_contended_guard_is_exact_and_clean(guard, sanitizer, tmp_path):
    driver = build_driver(tmp_path, guard, sanitizer)
    for scope in SCOPES:
        result = execute(*launcher(), driver, scope)
        assert result.returncode == 0, f"at {scope} scope:\n{result.stderr}"


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_planted_fault_is_reported(fault, tmp_path):
    driver = build_driver(tmp_path, fault.guard, fault.sanitizer, fault)
    for scope in fault.scopes:
        result = execute(*launcher(), driver, scope)
        assert result.returncode != 0, f"missed at {scope} scope"
        assert fault.report in result.stderr
