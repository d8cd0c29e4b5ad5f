# SPDX-License-Identifier: MIT
"""Timing a JAX program on the chip and on XLA:CPU, in turns in one process."""

import statistics
import time

import jax
import numpy as np

PLATFORMS = ("tpu", "cpu")
# XLA's threads spin for a while after their work, which would be charged to the next turn.
PAUSE = 0.02


def on_both(arrays):
    return [jax.device_put(arrays, jax.devices(platform)[0]) for platform in PLATFORMS]


def seconds_of(work):
    time.sleep(PAUSE)
    start = time.perf_counter()
    result = jax.block_until_ready(work())
    return time.perf_counter() - start, result


def in_turns(works, rounds=11):
    """Each work's times, after a round that warms up."""
    return list(
        zip(*[[seconds_of(work)[0] for work in works] for _ in range(rounds + 1)][1:], strict=True)
    )


def print_heading():
    print(f"  {'medians':26} {'vtpu':>12} {'XLA:CPU':>12}   time over XLA's (quartiles)")


def report(name, ours, theirs):
    low, ratio, high = statistics.quantiles(np.divide(ours, theirs), n=4)
    medians = " ".join(f"{statistics.median(each) * 1e3:9.2f} ms" for each in (ours, theirs))
    print(f"  {name:26} {medians} {ratio:7.3f} x ({low:.3f} to {high:.3f})", flush=True)
    return ratio


def check(name, ours, theirs, share=1e-4):
    """Integers must be equal. Floats may differ by a share of the largest of their array."""
    for got, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        if not jax.numpy.issubdtype(expected.dtype, np.inexact):
            np.testing.assert_array_equal(got, expected, err_msg=name)
            continue
        wide = np.result_type(expected.dtype, np.float32)
        wanted = np.asarray(expected).astype(wide)
        assert np.isfinite(wanted).all(), f"{name}: the peer's result is not finite"
        bound = share * np.abs(wanted).max()
        np.testing.assert_allclose(np.asarray(got).astype(wide), wanted, 0, bound, err_msg=name)
