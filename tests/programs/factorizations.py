# SPDX-License-Identifier: MIT
"""The custom calls with which JAX factors matrices on a TPU."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from cases import Array, Case, Run, one_op, op_cases
from linear_algebra import RANDOM, adjoint, epsilon, normal, only_triangle

SHAPES = [(2, 40, 17), (1, 1, 1), (3, 4, 9), (1, 5, 1), (2, 3, 0), (0, 2, 2)]
PANELLED_SHAPES = [(1, 250, 250), (2, 96, 96), (2, 100, 280), (2, 230, 133), (2, 1, 40)]
SHAPES_IN_LANES = [(37, 6, 6), (5, 20, 9)]


def call(target: str, config: str = "") -> str:
    return f'custom_call {{call_target_name = "{target}", backend_config = "{config}"}}'


def qr(a: Array) -> list[Array]:
    """LAPACK's."""
    if a.size == 0:
        return [a, np.zeros((a.shape[0], min(a.shape[1:])), a.dtype)]
    packed, taus = np.linalg.qr(a, "raw")
    return [packed.swapaxes(1, 2), taus]


def householder_product(a: Array, taus: Array) -> Array:
    identity = np.eye(a.shape[1])
    q = np.broadcast_to(identity, (len(a), *identity.shape))
    for k in range(taus.shape[1]):
        v = (np.tril(a, -1)[:, :, k] + identity[k])[..., None]
        q = q @ (identity - taus[:, k, None, None] * v @ adjoint(v))
    return q[..., : a.shape[2]].astype(a.dtype)


def lu(matrices: Array) -> list[Array]:
    factors = matrices.astype(np.result_type(matrices, np.float64))
    pivots = np.zeros((len(factors), min(factors.shape[1:])), np.int32)
    orders = np.indices(factors.shape[:2], np.int32)[1]
    for a, chosen, order in zip(factors, pivots, orders, strict=True):
        for k in range(chosen.size):
            p = chosen[k] = k + np.argmax(abs(a[k:, k].real) + abs(a[k:, k].imag))
            a[[k, p]], order[[k, p]] = a[[p, k]], order[[p, k]]
            a[k + 1 :, k] /= a[k, k] or 1
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return [factors.astype(matrices.dtype), pivots, orders]


def with_exact_factors(element: str, count: int, rows: int, columns: int) -> Array:
    """Matrices whose elimination rounds nowhere, in any order, and has no ties for a pivot."""
    dtype, steps = normal(element).dtype, min(rows, columns)
    unit = 1 + 1j if dtype.kind == "c" else 1
    lower = np.tril(RANDOM.integers(-3, 4, (count, rows, steps)) * unit / 8, -1)
    upper = np.triu(RANDOM.integers(-9, 10, (count, steps, columns)) * unit, 1)
    product = (lower + np.eye(rows, steps)) @ (upper + 4 * np.eye(steps, columns))
    return np.stack([RANDOM.permutation(each) for each in product]).astype(dtype)


def rectangular(element: str) -> Iterator[Case]:
    matrices = [normal(element, *shape) for shape in SHAPES]
    matrices[0][1, :, 3] = 0
    cases = partial(op_cases, tolerance=200 * epsilon(element))
    yield from cases(f"QR of {element}", call("Qr"), qr, *([a] for a in matrices))
    yield from cases(f"LU of {element}", call("LuDecomposition"), lu, *([a] for a in matrices))
    yield from op_cases(
        f"exact LU of {element} in several panels",
        call("LuDecomposition"),
        lu,
        *([with_exact_factors(element, *shape)] for shape in PANELLED_SHAPES),
    )
    panelled = [normal(element, *shape) for shape in PANELLED_SHAPES]
    yield from cases(f"QR of {element} in several panels", call("Qr"), qr, *([a] for a in panelled))
    tall = [qr(a) for a in matrices + panelled if a.shape[1] >= a.shape[2]]
    yield from cases(
        f"product of reflections of {element}",
        call("ProductOfElementaryHouseholderReflectors"),
        householder_product,
        *tall,
        [tall[0][0], tall[0][1][:, :5]],
        [tall[0][0], tall[0][1][:, :0]],
    )


def in_lanes(element: str) -> Iterator[Case]:
    cases = partial(op_cases, tolerance=200 * epsilon(element))
    matrices = [normal(element, *shape) for shape in SHAPES_IN_LANES]
    yield from cases(f"QR of small {element}", call("Qr"), qr, *([a] for a in matrices))
    yield from cases(
        f"LU of small {element}", call("LuDecomposition"), lu, *([a] for a in matrices)
    )
    yield from cases(
        f"product of reflections of small {element}",
        call("ProductOfElementaryHouseholderReflectors"),
        householder_product,
        *map(qr, matrices),
    )


def columns_longer_than_vmem() -> Case:
    """It is the bound that decides."""
    program = """func.func @main(%a: M) -> (M, M, M, s32[1,<=2], s32[1,<=400000]) {
      %qr:2 = stablehlo.custom_call @Qr(%a) : (M) -> (M, c128[1,<=2])
      %q = stablehlo.custom_call @ProductOfElementaryHouseholderReflectors(%qr#0, %qr#1)
        : (M, c128[1,<=2]) -> M
      %lu:3 = stablehlo.custom_call @LuDecomposition(%a)
        : (M) -> (M, s32[1,<=2], s32[1,<=400000])
      return %qr#0, %q, %lu#0, %lu#1, %lu#2 : M, M, M, s32[1,<=2], s32[1,<=400000]
    }""".replace("M", "c128[1,<=400000,2]")
    matrices = [normal("c128", 1, rows, 2) for rows in (5000, 2)]
    runs = [Run([a], [qr(a)[0], np.linalg.qr(a)[0], *lu(a)]) for a in matrices]
    return Case("columns longer than VMEM", program, runs, tolerance=200 * epsilon("c128"))


def eigh(element: str, lower: bool, size: str, sizes: list[int]) -> Case:
    """Eigenvectors have no fixed phase, so the program gives v' v and v w v' in their place."""
    real = {"c64": "f32", "c128": "f64"}.get(element, element)
    matrices, vectors = f"{element}[3,{size},{size}]", f"{real}[3,{size}]"
    product = "batching_dims = [0] x [0], contracting_dims = [{0}] x [{0}] : (M, M) -> M"
    program = f"""func.func @main(%a: M) -> ({vectors}, M, M) {{
      %e:2 = stablehlo.custom_call @Eigh(%a) {{backend_config = "{lower:d},1,100,1e-6"}}
        : (M) -> (M, {vectors})
      %w = stablehlo.convert %e#1 : ({vectors}) -> {element}[3,{size}]
      %scaled = "chlo.broadcast_multiply"(%e#0, %w) {{broadcast_dimensions = array<i64: 0, 2>}}
        : (M, {element}[3,{size}]) -> M
      %conjugate = chlo.conj %e#0 : M -> M
      %gram = stablehlo.dot_general %conjugate, %e#0, {product.format(1)}
      %again = stablehlo.dot_general %scaled, %conjugate, {product.format(2)}
      return %e#1, %gram, %again : {vectors}, M, M
    }}""".replace("M", matrices)
    runs = []
    for n in sizes:
        # Any eigenvalues, a few that repeat, and a matrix that is diagonal already.
        values = np.stack([RANDOM.uniform(-1, 1, n), RANDOM.integers(-1, 2, n), -np.arange(n) / 50])
        q = np.stack([*np.linalg.qr(normal(element, 2, n + 1, n + 1)[:, :n, :n])[0], np.eye(n)])
        a = (q * values[:, None] @ adjoint(q)).astype(normal(element).dtype)
        identity = np.broadcast_to(np.eye(n, dtype=a.dtype), a.shape)
        runs.append(
            Run([only_triangle(a, lower)], [np.sort(values).astype(a.real.dtype), identity, a])
        )
    return Case(f"eigh of {matrices}", program, runs, tolerance=100 * epsilon(element))


def eigenvalues_alone(element: str, shape: str, sizes: list[tuple[int, int]]) -> Case:
    real = {"c64": "f32", "c128": "f64"}.get(element, element)
    batch, size = shape.split(",")
    program = f"""func.func @main(%a: M) -> {real}[{shape}] {{
      %e:2 = stablehlo.custom_call @Eigh(%a) {{backend_config = "1,1,100,1e-6"}}
        : (M) -> (M, {real}[{shape}])
      return %e#1 : {real}[{shape}]
    }}""".replace("M", f"{element}[{batch},{size},{size}]")
    runs = []
    for count, n in sizes:
        a = normal(element, count, n, n) / max(n, 1) ** 0.5
        a = a + adjoint(a)
        a[0] = np.diag(np.arange(n) % 3)
        values = np.linalg.eigvalsh(a.astype(np.complex128)).astype(a.real.dtype)
        runs.append(Run([only_triangle(a, True)], [values]))
    name = f"eigenvalues alone of {element}[{shape}]"
    return Case(name, program, runs, tolerance=50 * epsilon(element))


def exact_eigenpairs(element: str) -> Iterator[Case]:
    def permuted(a: Array) -> list[Array]:
        values = np.diagonal(a, axis1=1, axis2=2).real
        order = np.argsort(values, kind="stable")
        return [np.eye(a.shape[1], dtype=a.dtype)[order].swapaxes(1, 2), np.sort(values)]

    dtype = normal(element).dtype
    limits = np.finfo(dtype)
    scales = np.array([0, 1, limits.max / 64, limits.smallest_subnormal])[:, None, None]
    yield from op_cases(
        f"eigh of diagonal matrices of {element}",
        call("Eigh", "1,1,100,1e-6"),
        permuted,
        *([(scales * np.diag(RANDOM.permutation(n) - 3) + 0.0).astype(dtype)] for n in (3, 37)),
        relative=epsilon(element) / 4,  # Nothing but the sign of a zero may differ.
    )

    a = np.stack([np.eye(9, dtype=dtype)] * 3)
    expected = permuted(a)
    a[0, 5, 2], a[2, 8, 8] = np.nan, -np.inf
    for result in expected:
        result[::2] = np.nan
    yield from op_cases(
        f"eigh of {element} that is not finite, beside one that is",
        call("Eigh", "1,1,100,1e-6"),
        lambda _: expected,
        [a],
        tolerance=epsilon(element),
    )


def padded_eigh() -> Case:
    """JAX takes the unsorted results of a matrix that it padded with zeros from their corner."""
    program = """func.func @main(%a: f32[3,40,40]) -> (f32[3,40,19], f32[3,19]) {
      %e:2 = stablehlo.custom_call @Eigh(%a) {backend_config = "1,0,100,1e-6"}
        : (f32[3,40,40]) -> (f32[3,40,40], f32[3,40])
      %v = stablehlo.slice %e#0 [0:3, 0:40, 21:40] : (f32[3,40,40]) -> f32[3,40,19]
      %w = stablehlo.slice %e#1 [0:3, 21:40] : (f32[3,40]) -> f32[3,19]
      return %v, %w : f32[3,40,19], f32[3,19]
    }"""
    a = np.zeros((3, 40, 40), np.float32)
    a[0, :21, :21], a[1, :21, :21] = normal("f32", 21, 21), 1
    vectors = np.broadcast_to(np.eye(40, dtype=np.float32)[:, 21:], (3, 40, 19))
    run = Run([a], [vectors, np.zeros((3, 19), np.float32)])
    return Case("eigh leaves padding in its place", program, [run], tolerance=1e-20)


def refusals() -> Iterator[Case]:
    square, vector = "f32[2,2]", "f32[2]"
    for op, arguments, results, message in (
        (call("Qr"), ["s32[2,2]"], ["s32[2,2]", "s32[2]"], "matrices of floats"),
        (call("Qr"), [vector], [vector, "f32[]"], "matrices of floats"),
        (call("Qr"), [square], [square], "2 results"),
        (call("LuDecomposition"), [square], [square, vector, "s32[2]"], "vector of i32"),
        (call("Eigh", "yes"), [square], [square, vector], "backend_config"),
        (call("Eigh", "1,1,9,1"), ["f32[2,3]"], ["f32[2,3]", vector], "dimension"),
        (call("ProductOfElementaryHouseholderReflectors"), [square, "f32[3]"], [square], "3 refl"),
        (call("tpu_custom_call"), [square], [square], "Pallas"),
    ):
        yield Case(f"{op} on {arguments}", one_op(op, arguments, results), refused=message)


def all_cases() -> Iterator[Case]:
    for element in ("f32", "c128"):
        yield from rectangular(element)
        yield from in_lanes(element)
        yield from exact_eigenpairs(element)
    yield eigh("f32", True, "33", [33])
    yield eigh("c128", False, "6", [6])
    yield eigh("c64", True, "1", [1])
    yield eigh("f64", False, "<=70", [70, 35, 34, 7, 2, 1, 0])
    yield eigh("c64", True, "<=40", [40, 33, 3, 1, 0])
    yield eigh("f32", True, "<=4", [4, 3, 2, 1, 0])
    yield eigh("c128", False, "<=720", [145])
    yield columns_longer_than_vmem()
    yield eigenvalues_alone("f32", "2,<=130", [(2, 130), (2, 41), (2, 1), (2, 0)])
    yield eigenvalues_alone("c128", "<=40,6", [(37, 6), (1, 6)])
    yield padded_eigh()
    yield from refusals()
