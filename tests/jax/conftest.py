# SPDX-License-Identifier: MIT
"""The tests run under `vtpu exec --chips 4`. The CPU gets four devices too, to compare with."""

import os
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import numpy as np
import pytest

jax.config.update("jax_num_cpu_devices", 4)
sys.path.append(str(Path(__file__).resolve().parents[2] / "examples/jax"))
sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))


def start_script(source, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(source)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_script(source, **environment):
    """Runs it in a process of its own, with a client of its own, and gives what it printed."""
    process = start_script(source, **environment)
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return output


@pytest.fixture
def port():
    """One on loopback, which the kernel gives to nobody else meanwhile."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]


def assert_close(got, expected, roundings=64):
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if np.issubdtype(ours.dtype, np.inexact):
            bound = roundings * np.finfo(ours.dtype).eps * np.abs(theirs).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=bound)
        else:
            np.testing.assert_array_equal(ours, theirs)


def assert_agrees(function, *arguments):
    """Runs it on a chip and on the CPU."""
    results = []
    for platform in ("tpu", "cpu"):
        with jax.default_device(jax.devices(platform)[0]):
            results.append(jax.jit(function)(*arguments))
    assert {leaf.device.platform for leaf in jax.tree.leaves(results[0])} == {"tpu"}
    assert_close(*results)


@pytest.fixture
def normal():
    random = np.random.default_rng(0)
    return lambda *shape: random.normal(size=shape).astype(np.float32)


def pytest_terminal_summary(terminalreporter):
    stats = terminalreporter.stats
    failed = len(stats.get("failed", [])) + len(stats.get("error", []))
    terminalreporter.write_line(f"jax: {len(stats.get('passed', []))} passed, {failed} failed")
