# SPDX-License-Identifier: MIT
"""Checks a bf16 computation on the chip against XLA:CPU.

Two right bf16 results differ, since they round in different places. So each is measured against
the same computation in f32, and the chip may be at most twice as far from that as XLA:CPU is.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# Arrays, or trees of them, by name.
Results = dict[str, Any]


def relative_error(got: Any, expected: Any) -> float:
    """The norm of the difference over that of what is expected, for whole trees."""
    error = size = 0.0
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        error += np.square(np.asarray(ours, np.float32) - theirs).sum(dtype=np.float64)
        size += np.square(theirs).sum(dtype=np.float64)
    return float(np.sqrt(error / size))


def agrees_with_cpu(on_chip: Results, compute: Callable[[Any], Results]) -> bool:
    """`compute` takes the type to compute in, and runs on the default device."""
    with jax.default_device(jax.devices("cpu")[0]):
        on_cpu, in_f32 = (jax.device_get(compute(dtype)) for dtype in (jnp.bfloat16, jnp.float32))
    agree = True
    print(f"{'error against f32':20} {'chip':>9} {'XLA:CPU':>9}")
    for name, expected in in_f32.items():
        ours, theirs = (relative_error(each[name], expected) for each in (on_chip, on_cpu))
        # By luck, a result of few numbers may be nearer than one rounding to bf16 would leave it.
        close = ours <= max(2 * theirs, float(jnp.finfo(jnp.bfloat16).eps) / 2)
        print(f"{name:20} {ours:9.2e} {theirs:9.2e}{'' if close else '  too far'}")
        agree &= close
    return agree
