"""The kernels of default fits and predictions keep nothing in local memory, on any card."""

import os
import re
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

from ..cards import H100, RTX4090, T4
from .compiling import compile_file, nvrtc
from .record import record_common

CAPABILITIES = [int(each) for each in os.environ.get("SKLEARN_GPULOCK_CAPABILITIES", "").split()]
pytestmark = pytest.mark.skipif(not CAPABILITIES, reason="slow, and left to `.ci/compile`")


@pytest.fixture(scope="module")
def common():
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        launches = process.submit(record_common).result()
    return {(each.card, each.file, each.entry, each.architecture == "sm_90a") for each in launches}


def local_bytes(file, architecture, entries):
    """Return each entry's stack frame, which holds its spills and any arrays left in memory."""
    binary = compile_file(file, architecture, entries, ["--ptxas-options=-v"])
    pattern = r"Function properties for (\S+)\s.* (\d+) bytes stack frame"
    sizes = dict(re.findall(pattern, binary.log))
    return {entry: int(sizes[name]) for entry, name in zip(entries, binary.symbols, strict=True)}


@pytest.mark.parametrize("capability", CAPABILITIES)
def test_the_common_instances_fit_in_their_registers(common, capability):
    if not nvrtc.architecture_for(capability).startswith("sm_"):
        pytest.skip(f"NVRTC {nvrtc.version()} leaves this card's registers to the driver")
    # Launchers tell the later cards from an RTX 4090 by their shared memory alone.
    wanted, programs = {75: T4, 90: H100}.get(capability, RTX4090), defaultdict(list)
    for card, file, entry, uses_warpgroups in sorted(common):
        if card == wanted:
            programs[file, nvrtc.architecture_for(capability, uses_warpgroups)].append(entry)
    assert programs
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        each_file = pool.map(lambda program: local_bytes(*program, programs[program]), programs)
    spills = [f"{entry}: {size}" for sizes in each_file for entry, size in sizes.items() if size]
    assert not spills, "\n".join(spills)
