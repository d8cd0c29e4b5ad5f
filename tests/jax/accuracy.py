# SPDX-License-Identifier: MIT
"""Measures the residuals of factorisations beside those of SciPy's LAPACK in the same precision.

    vtpu exec -- python tests/jax/accuracy.py [--sizes N...] [--types TYPE...] [-k REGEX] [--each]

A residual is the largest error of any element, in roundings of the type, of a product that ought to
give the identity or the matrix. For the matrix, its largest element counts as 1.
"""

import argparse
import re
import sys
from collections import defaultdict

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import scipy.linalg
from residuals import adjoint, epsilon, widen

TYPES = {"f32": np.float32, "f64": np.float64, "c64": np.complex64, "c128": np.complex128}
# A residual may be this many times LAPACK's. LAPACK's is often 0 by luck, and so counts as at least
# LEAST_ROUNDINGS.
MOST_RATIO = 4
LEAST_ROUNDINGS = 2


def normal(random, dtype, *shape):
    imaginary = 1j * random.normal(size=shape) if np.dtype(dtype).kind == "c" else 0
    return random.normal(size=shape) + imaginary


def matrices(form, dtype, n):
    """Hard cases by name. The form is "general", "hermitian" or "definite"."""
    random, limits = np.random.default_rng(n), np.finfo(dtype)
    left, right = np.linalg.qr(normal(random, dtype, 2, n, n))[0]
    steps = np.arange(n)

    def with_spectrum(values):
        if form == "general":
            return left * values @ right
        if form == "definite":
            values = abs(values) + 100 * limits.eps * abs(values).max()
        a = left * values @ adjoint(left)
        return (a + adjoint(a)) / 2

    plain = normal(random, dtype, n, n)
    if form != "general":
        plain = plain + adjoint(plain) if form == "hermitian" else plain @ adjoint(plain) / n
        plain = (plain + adjoint(plain)) / 2 + (form == "definite") * np.eye(n) / 100
    grades = np.geomspace(1, limits.eps, n)
    cases = {
        "random": plain,
        "clustered": with_spectrum(steps % 3 - 1.5 + 10 * limits.eps * random.normal(size=n)),
        "decaying": with_spectrum(grades),
        "low rank": with_spectrum((steps <= n // 10) * random.uniform(1, 2, n)),
        "graded": plain * np.outer(grades, grades),
        "huge": plain * float(limits.max) ** 0.85,
        "tiny": plain * float(limits.tiny) ** 0.8,
    }
    if form != "definite":
        # Copies of Wilkinson's matrix, whose eigenvalues come in close pairs, are weakly joined.
        joints = np.diag(np.where(steps[1:] % 21, 1, np.sqrt(limits.eps)), 1)
        cases["glued"] = np.diag(abs(steps % 21 - 10.0)) + joints + joints.T
        cases["ones"] = np.ones((n, n))
    return {name: a.astype(dtype) for name, a in cases.items()}


def error(got, a):
    return abs(got - a).max() / abs(a).max()


def skew(columns):
    return error(adjoint(columns) @ columns, np.eye(columns.shape[1]))


def backward_error(a, x, b):
    """The residual, relative to the largest terms that it is made of."""
    return (abs(a @ x - b) / (abs(a) @ abs(x) + abs(b)).max(0)).max()


def right_sides(a):
    return a[:, ::-1][:, :8] * np.float32(0.7) + a[:, :8] * np.float32(0.6)


def solve_triangular(linalg, a):
    return [linalg.solve_triangular(a, right_sides(a), lower=True)]


# The matrices' form, what to call on JAX's linalg or SciPy's, and the residuals of its results.
FACTORIZATIONS = {
    "eigh": (
        "hermitian",
        lambda linalg, a: linalg.eigh(a, **({"driver": "evd"} if linalg is scipy.linalg else {})),
        lambda a, w, v: {"V'V - I": skew(v), "AV - VW": abs(a @ v - v * w).max() / abs(a).max()},
    ),
    "svd": (
        "general",
        lambda linalg, a: linalg.svd(a, full_matrices=False),
        lambda a, u, s, vh: {
            "U'U - I": skew(u),
            "V'V - I": skew(adjoint(vh)),
            "USV' - A": error(u * s @ vh, a),
        },
    ),
    "qr": (
        "general",
        lambda linalg, a: linalg.qr(a, mode="economic"),
        lambda a, q, r: {"Q'Q - I": skew(q), "QR - A": error(q @ r, a)},
    ),
    "lu": (
        "general",
        lambda linalg, a: linalg.lu(a),
        lambda a, p, lower, upper: {"PLU - A": error(p @ lower @ upper, a)},
    ),
    "cholesky": (
        "definite",
        lambda linalg, a: [linalg.cholesky(a, lower=True)],
        lambda a, lower: {"LL' - A": error(lower @ adjoint(lower), a)},
    ),
    "solve_triangular": (
        "definite",
        solve_triangular,
        lambda a, x: {"LX - B": backward_error(np.tril(a), x, right_sides(a))},
    ),
    "solve": (
        "definite",
        lambda linalg, a: [linalg.lu_solve(linalg.lu_factor(a), right_sides(a))],
        lambda a, x: {"AX - B": backward_error(a, x, right_sides(a))},
    ),
}


def measure(name, dtype, n, columns=None):
    """Gives the case, the residual's name, the chip's residual and LAPACK's, for each of each."""
    form, factor, residuals = FACTORIZATIONS[name]
    cases = {case: a[:, :columns] for case, a in matrices(form, dtype, n).items()}
    with jax.enable_x64(np.finfo(dtype).bits == 64):
        batched = jax.jit(jax.vmap(lambda a: factor(jax.scipy.linalg, a)))
        results = jax.device_get(batched(jnp.stack(list(cases.values()))))
    for (case, a), *ours in zip(cases.items(), *results, strict=True):
        both = [residuals(widen(a), *map(widen, r)) for r in (ours, factor(scipy.linalg, a))]
        for residual in both[0]:
            yield case, residual, *(each[residual] / epsilon(dtype) for each in both)


def ratio(ours, lapacks):
    return np.nan_to_num(ours / max(lapacks, LEAST_ROUNDINGS), nan=np.inf)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[200, 1000])
    parser.add_argument("--types", nargs="+", choices=TYPES, default=list(TYPES))
    parser.add_argument("-k", default="", help="take the factorisations whose names match")
    parser.add_argument("--each", action="store_true", help="show every matrix, not just the worst")
    options = parser.parse_args()
    worst = 0
    print("factorisation     type     n  residual      chip  LAPACK  ratio  matrix")
    for name in filter(re.compile(options.k).search, FACTORIZATIONS):
        for element in options.types:
            for n in options.sizes:
                rows = defaultdict(list)
                for case, residual, *sizes in measure(name, TYPES[element], n):
                    rows[residual].append((ratio(*sizes), *sizes, case))
                for residual, found in rows.items():
                    worst = max(worst, max(found)[0])
                    for times, ours, lapacks, case in found if options.each else [max(found)]:
                        print(
                            f"{name:17} {element:4} {n:5}  {residual:9} {ours:8.1f} {lapacks:7.1f}"
                            f" {times:6.1f}  {case}",
                            flush=True,
                        )
    return int(worst > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
