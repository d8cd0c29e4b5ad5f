# SPDX-License-Identifier: MIT
"""Large arrays that a function closes over, which the plugin reads where JAX has put them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable


@pytest.mark.parametrize("dtype", "bool int8 bfloat16 float64 complex64".split())
def test_a_large_constant_survives_being_serialised(dtype, normal):
    constant = (normal(1031, 1025) * 9).astype(np.int8).astype(jnp.dtype(dtype))
    if dtype == "complex64":
        constant += 1j * constant[::-1]
    with jax.enable_x64():
        compiled = jax.jit(lambda i: (jnp.asarray(constant)[i], jnp.asarray(constant).T))
        compiled = compiled.lower(0).compile()
        restored = serialize_executable.deserialize_and_load(
            *serialize_executable.serialize(compiled), execution_devices=jax.devices()[:1]
        )
        for row, transposed in (compiled(7), restored(7)):
            np.testing.assert_array_equal(row, constant[7], strict=True)
            np.testing.assert_array_equal(transposed, constant.T, strict=True)


def test_each_chip_reads_its_share_of_a_large_constant(normal):
    constant = normal(2048, 1100)
    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "x"), jax.P("x"))
    got = jax.jit(lambda x: x * constant)(jax.device_put(np.full((2048, 1), 2, "f"), rows))
    assert got.sharding.is_equivalent_to(rows, 2)
    np.testing.assert_array_equal(got, 2 * constant)
