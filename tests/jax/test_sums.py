# SPDX-License-Identifier: MIT
"""Long sums are as accurate as XLA:CPU's, and a scatter drops the windows that XLA drops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import assert_agrees
from jax import lax


def kernel_gradient(x, cotangent):
    def convolve(kernel):
        numbers = "NHWC", "HWIO", "NHWC"
        return lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=numbers)

    return jax.vjp(convolve, jnp.zeros((3, 3, 4, 8), x.dtype))[1](cotangent)[0]


def windows(x):
    return lax.reduce_window(x, x.dtype.type(0), lax.add, (65536,), (4096,), "VALID")


SUMS = {
    "rows by rows": (jax.vmap(jnp.dot), (32, 70_000), (32, 70_000)),
    "matrix by vector": (jnp.dot, (64, 4096), (4096,)),
    "vector by matrix": (jnp.dot, (4096,), (4096, 256)),
    "matrix by matrix": (jnp.dot, (32, 70_000), (70_000, 32)),
    "a kernel's gradient": (kernel_gradient, (8, 64, 64, 4), (8, 64, 64, 8)),
    "rows": (lambda x: x.sum(1), (32, 70_000)),
    "columns": (lambda x: x.sum(0), (70_000, 32)),
    "windows": (windows, (200_000,)),
    "running sum": (jnp.cumsum, (1_000_000,)),
}


@pytest.mark.parametrize("terms", ["random", "equal"])
@pytest.mark.parametrize("name", SUMS)
def test_a_long_sum_is_as_accurate_as_on_the_cpu(name, terms):
    """With -s, this prints the figures of docs/accuracy.md."""
    function, *shapes = SUMS[name]
    function = jax.jit(function)
    random, cpu = np.random.default_rng(0), jax.devices("cpu")[0]
    # Equal terms all round the same way, which by luck may cancel out. So try several values.
    values = [None] if terms == "random" else random.random(6, "f")
    errors = {"tpu": [], "cpu": []}
    for value in values:
        arrays = [random.random(s, "f") if value is None else np.full(s, value) for s in shapes]
        with jax.enable_x64():
            exact = np.asarray(function(*jax.device_put([x.astype("d") for x in arrays], cpu)))
        for platform, found in errors.items():
            got = np.asarray(function(*jax.device_put(arrays, jax.devices(platform)[0])))
            found.append(np.mean(np.square(got / exact - 1)))
    ours, theirs = (np.sqrt(np.mean(found)) / np.finfo("f").eps for found in errors.values())
    print(f"\n{name}, {terms} terms: {ours:.2f} epsilons, and {theirs:.2f} on XLA:CPU")
    # Within one epsilon, which is nearer is down to the last rounding or two.
    assert ours <= max(theirs, 1)


def test_a_matrix_that_meets_two_vectors_is_not_copied():
    matrix, vector = (jax.ShapeDtypeStruct(s, jnp.bfloat16) for s in ((32000, 4096), (4096,)))
    compiled = jax.jit(lambda m, v, w: (m @ v, m @ w)).lower(matrix, vector, vector).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2**20


@pytest.mark.parametrize("starts", [[0, 4], [4], [-1], [3], [-2, 1, 2, 5]])
@pytest.mark.parametrize("scatter", [lax.scatter, lax.scatter_add, lax.scatter_max])
def test_a_window_that_is_partly_outside_is_dropped(scatter, starts, normal):
    numbers = lax.ScatterDimensionNumbers((1,), (), (0,))

    def function(x, indices, updates):
        return scatter(x, indices, updates, numbers, mode="drop")

    assert_agrees(function, normal(5), np.array(starts)[:, None], normal(len(starts), 2))


def test_a_filled_gather_has_no_gradient_from_windows_outside():
    numbers = lax.GatherDimensionNumbers((1,), (), (0,))

    def total(x):
        starts = jnp.array([[0], [4]])
        return lax.gather(x, starts, numbers, (2,), mode="fill", fill_value=0).sum()

    np.testing.assert_array_equal(jax.grad(total)(jnp.ones(5)), [1, 1, 0, 0, 0])
