# SPDX-License-Identifier: MIT
"""Factorisations beside LAPACK's. accuracy.py does the same at sizes that take too long here."""

import accuracy
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax import lax
from residuals import widen


def assert_as_good_as_lapack(*arguments):
    rows = list(accuracy.measure(*arguments))
    assert rows
    assert [row for row in rows if accuracy.ratio(*row[2:]) > accuracy.MOST_RATIO] == []


@pytest.mark.parametrize("name", accuracy.FACTORIZATIONS)
@pytest.mark.parametrize("element, n", [("f32", 200), ("f64", 3), ("c64", 21), ("c128", 70)])
def test_residuals_are_near_lapacks(name, element, n):
    assert_as_good_as_lapack(name, accuracy.TYPES[element], n)


@pytest.mark.parametrize("name", ["qr", "svd", "lu"])
def test_residuals_of_tall_matrices(name):
    assert_as_good_as_lapack(name, np.float32, 300, 40)


def test_eigh_of_a_size_that_jax_would_divide():
    assert_as_good_as_lapack("eigh", np.float32, 260)


def test_eigh_of_a_matrix_that_does_not_fit_vmem(normal):
    a = normal(1070, 1070)
    a = a + a.T
    w, v = map(widen, jnp.linalg.eigh(a))
    np.testing.assert_allclose(v.T @ v, np.eye(len(a)), atol=2e-6)
    np.testing.assert_allclose(a @ v, v * w, atol=1e-6 * abs(w).max())


def test_many_small_eigenproblems(normal):
    a = normal(500, 7, 7)
    a = a + a.mT
    w, v = map(widen, jnp.linalg.eigh(a))
    np.testing.assert_allclose(v.mT @ v, np.broadcast_to(np.eye(7), v.shape), atol=1e-6)
    np.testing.assert_allclose(v * w[:, None] @ v.mT, a, atol=1e-6 * abs(w).max())


@pytest.mark.parametrize("implementation", [None, lax.linalg.EighImplementation.QDWH])
def test_a_subset_of_eigenvalues(normal, implementation):
    a = normal(260, 260)
    a = a + a.T
    v, w = lax.linalg.eigh(a, subset_by_index=(250, 255), implementation=implementation)
    np.testing.assert_allclose(w, scipy.linalg.eigvalsh(widen(a))[250:255], rtol=5e-6)
    np.testing.assert_allclose(a @ widen(v), v * w, atol=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", accuracy.FACTORIZATIONS)
def test_input_that_is_not_finite_ends_and_shows(name, bad):
    a = np.eye(260, dtype=np.float32) + np.float32(0.001)
    a[100, 3] = a[3, 100] = bad
    results = accuracy.FACTORIZATIONS[name][1](jax.scipy.linalg, jnp.asarray(a))
    assert not all(np.isfinite(result).all() for result in results)


def test_reflections_of_subnormal_columns_stay_orthogonal(normal):
    q = widen(jnp.linalg.qr(normal(40, 40) * np.float32(1e-42))[0])
    np.testing.assert_allclose(q.T @ q, np.eye(40), atol=1e-6)
