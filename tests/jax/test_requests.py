# SPDX-License-Identifier: MIT
"""What a program asks of placement, layout and accuracy is honoured, or refused by name."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.compute_on import compute_on
from jax.experimental.layout import Format, Layout, with_layout_constraint
from jax.experimental.shard_alike import shard_alike
from jax.sharding import Mesh, NamedSharding, SingleDeviceSharding
from jax.sharding import PartitionSpec as P

X = np.arange(32, dtype="f").reshape(4, 8)


def refused(words):
    return pytest.raises(jax.errors.JaxRuntimeError, match="UNIMPLEMENTED.*" + words)


def over_chips(*spec):
    return NamedSharding(Mesh(np.array(jax.devices()), ("x",)), P(*spec))


@pytest.fixture
def gspmd():
    jax.config.update("jax_use_shardy_partitioner", False)
    yield
    jax.config.update("jax_use_shardy_partitioner", True)


def test_gspmd_shardings_are_refused(gspmd):
    whole, split = over_chips(), over_chips("x")
    for function in [
        jax.jit(jnp.sin, in_shardings=split),
        jax.jit(jnp.sin, out_shardings=split),
        jax.jit(lambda x: lax.with_sharding_constraint(x, split) + 1, out_shardings=whole),
        jax.jit(jax.shard_map(jnp.sin, mesh=whole.mesh, in_specs=P(), out_specs=P())),
    ]:
        with refused("GSPMD"):
            function(X)


def test_gspmd_may_replicate_and_call_back_once(gspmd):
    seen = []

    def function(x):
        jax.debug.callback(seen.append, x.sum())
        return x + 1

    for count, sharding in enumerate([SingleDeviceSharding(jax.devices()[1]), over_chips()], 1):
        got = jax.jit(function)(jax.device_put(X, sharding))
        np.testing.assert_array_equal(got, X + 1)
        jax.effects_barrier()
        assert seen == [X.sum()] * count


def test_only_the_device_holds_arrays_and_computes():
    with refused("pinned_host"):
        jax.jit(
            lambda x: jax.device_put(
                jax.device_put(x, jax.memory.Space.Host), jax.memory.Space.Device
            )
        )(X)
    with refused("compute_on"):
        jax.jit(lambda x: compute_on("device_host")(jax.jit(jnp.sin))(x) + 1)(X)
    on_device = compute_on("device")(jax.jit(jnp.negative))
    got = jax.jit(lambda x: on_device(jax.device_put(x, jax.memory.Space.Device)))(X)
    np.testing.assert_array_equal(got, -X)


def test_only_row_major_order_can_be_asked_for():
    def programs(layout):
        on_chip = Format(layout, SingleDeviceSharding(jax.devices()[0]))
        return [
            jax.jit(jnp.negative, in_shardings=on_chip),
            jax.jit(jnp.negative, out_shardings=on_chip),
            jax.jit(lambda x: -with_layout_constraint(x, layout)),
        ]

    for function in programs(Layout((1, 0))):
        with refused("layout"):
            function.lower(X).compile()
    for function in programs(Layout((0, 1))):
        np.testing.assert_array_equal(function(X), -X)


def test_a_tolerance_is_met_or_refused():
    with refused("result_accuracy"):
        lax.exp(X, accuracy=lax.Tolerance(rtol=1e-12))
    for accuracy in [lax.Tolerance(ulps=2), lax.Tolerance(rtol=1e-6), lax.AccuracyMode.HIGHEST]:
        np.testing.assert_allclose(lax.exp(X, accuracy=accuracy), np.exp(X.astype("d")), rtol=3e-7)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: shard_alike(x, jnp.ones_like(x))[1],
        lambda x: lax.optimization_barrier(x) + 1,
        lambda x: jax.device_put(x, jax.memory.Space.Device) + 1,
    ],
)
def test_a_result_is_split_as_its_argument_is(function):
    got = jax.jit(function)(jax.device_put(X, over_chips("x")))
    assert got.sharding.is_equivalent_to(over_chips("x"), 2)
