# SPDX-License-Identifier: MIT
"""Special functions as they arrive from JAX, against SciPy's, since XLA's have faults."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from jax import lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

# Each with its reference, and how many roundings it may be off. In f64 that includes SciPy's error.
FUNCTIONS = {
    "lgamma": (lax.lgamma, scipy.special.gammaln, 4),
    "digamma": (lax.digamma, scipy.special.digamma, 4),
    "erf": (lax.erf, scipy.special.erf, 4),
    "erfc": (lax.erfc, scipy.special.erfc, 4),
    "erf_inv": (lax.erf_inv, scipy.special.erfinv, 60),
    "bessel_i0e": (lax.bessel_i0e, scipy.special.i0e, 12),
    "bessel_i1e": (lax.bessel_i1e, scipy.special.i1e, 12),
    **{name: (getattr(lax, name), getattr(np, name), 4) for name in ("sinh", "cosh")},
    **{
        f"a{name}": (getattr(lax, f"a{name}"), getattr(np, f"arc{name}"), 4)
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    **{
        f"polygamma {n}": (
            partial(jax.scipy.special.polygamma, n),
            partial(scipy.special.polygamma, n),
            4,
        )
        for n in (0, 1, 2, 7)
    },
    **{
        f"zeta {s}": (partial(jax.scipy.special.zeta, s), partial(scipy.special.zeta, s), 4)
        for s in (1.0, 2.0, 2.5, 5.0)
    },
}
SCIPYS_ROUNDINGS = 300


def arguments(dtype):
    """The fractions keep clear of the gamma functions' zeros, where errors are only absolute."""
    limits = jnp.finfo(dtype)
    edges = [0, limits.tiny, 1 - limits.epsneg, 1, 2, 9, 89, 710, limits.max, np.inf, np.nan]
    wholes = np.array([0, 1, 3, 4, 5, 8, 9, 10, 11, 12, 26, 100, 1000])
    small = np.geomspace(float(limits.tiny), 0.25, 50)
    large = np.geomspace(1e4, float(limits.max) / 2, 50)
    x = np.concatenate([np.array(edges, float), wholes + 0.125, wholes + 0.875, small])
    return np.concatenate([x, large, -x]).astype(dtype)


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_agrees_with_scipy(name, dtype):
    function, reference, roundings = FUNCTIONS[name]
    limits, x = jnp.finfo(dtype), arguments(dtype)
    if name == "lgamma":
        x = x[x != -np.inf]  # SciPy gives -inf there, and C and XLA give inf.
    if "gamma" in name and dtype == jnp.float64:
        x = x[abs(x) != 1 - limits.epsneg]  # SciPy's have no digits left there.
    with jax.enable_x64(), np.errstate(all="ignore"):
        got = np.asarray(jax.jit(function)(x))
        expected = reference(x.astype(float)).astype(dtype)
    assert got.dtype == dtype
    roundings = {16: 1, 32: roundings, 64: SCIPYS_ROUNDINGS}[limits.bits]
    # A subnormal result of f64 may have been rounded twice, or flushed by SciPy.
    least = limits.tiny if dtype == jnp.float64 else 2 * float(limits.smallest_subnormal)
    np.testing.assert_allclose(
        got.astype(float), expected.astype(float), rtol=roundings * float(limits.eps), atol=least
    )


X = np.linspace(-40.3, 30.1, 1024, dtype=np.float32)
TRIGAMMA = scipy.special.polygamma(1, X.astype(float))


def trigamma(x):
    return jax.scipy.special.polygamma(1, x)


def test_derivatives_of_lgamma():
    np.testing.assert_allclose(jax.vmap(jax.grad(jax.grad(lax.lgamma)))(X), TRIGAMMA, rtol=1e-6)


def test_an_array_of_orders():
    n = np.arange(4)[:, None]
    expected = scipy.special.polygamma(n, X.astype(float))
    np.testing.assert_allclose(jax.scipy.special.polygamma(n, X), expected, rtol=1e-6)


def test_on_several_chips():
    mesh = jax.make_mesh((jax.device_count(),), ("x",))
    x = jax.device_put(X, NamedSharding(mesh, P("x")))
    for function in (trigamma, jax.shard_map(trigamma, mesh=mesh, out_specs=P("x"))):
        with jax.set_mesh(mesh):
            got = jax.jit(function)(x)
        assert got.sharding.spec == P("x")
        np.testing.assert_allclose(got, TRIGAMMA, rtol=1e-6)


@pytest.mark.parametrize("shape", ["1024", "n"])
def test_exported(shape):
    argument = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), np.float32)
    exported = jax.export.export(jax.jit(trigamma), platforms=["tpu", "cpu"])(argument)
    np.testing.assert_allclose(exported.call(X), TRIGAMMA, rtol=1e-6)


def test_complex_arctangent_beside_its_poles():
    z = np.array([1e-30 + 1j, -1e-25 - 1j], np.complex64)
    np.testing.assert_allclose(jnp.arctan(z), np.arctan(z.astype(complex)), rtol=1e-6)
