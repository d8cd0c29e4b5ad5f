# SPDX-License-Identifier: MIT
"""The programs of jax_kinds.py, in groups. Each gives a function and then its arguments."""

from collections import namedtuple
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax_workloads import RANDOM, normal, weights

# A result may differ from the peer's by `share` of its largest element.
Program = namedtuple("Program", "group name make share")
PROGRAMS = []
IMAGES = ("NHWC", "HWIO", "NHWC")


def program(group, share=1e-4):
    return lambda make: PROGRAMS.append(Program(group, make.__name__, make, share))


def indices(limit, *shape):
    return RANDOM.integers(limit, size=shape, dtype=np.int32)


def positive_definite(*shape):
    a = normal(*shape, shape[-1])
    return a @ a.swapaxes(-1, -2) / np.float32(shape[-1]) + np.eye(shape[-1], dtype="f")


@program("loops")
def scalar_loop():
    return lambda x: lax.fori_loop(0, 300_000, lambda i, x: x * 0.5 + i, x), np.float32(1)


@program("loops")
def collatz_steps():
    def longest(start, best):
        def step(state):
            n, steps = state
            return jnp.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

        return jnp.maximum(best, lax.while_loop(lambda s: s[0] != 1, step, (start, 0))[1])

    return lambda last: lax.fori_loop(1, last, longest, 0), np.int32(3000)


@program("loops", 1e-3)
def runge_kutta():
    def slope(y):
        return jnp.stack([y[1], 0.5 * (1 - y[0] ** 2) * y[1] - jnp.sin(y[0])])

    def step(y, _, h=1e-3):
        a = slope(y)
        b = slope(y + h / 2 * a)
        c = slope(y + h / 2 * b)
        y += h / 6 * (a + 2 * b + 2 * c + slope(y + h * c))
        return y, y

    return lambda y: lax.scan(step, y, length=15_000)[1], np.float32([0.5, 0])


@program("loops")
def random_walk():
    def step(state, _):
        key, used = jax.random.split(state[0])
        position = 0.9 * state[1] + jax.random.uniform(used, (3,), minval=-1)
        return (key, position), position

    return lambda key: lax.scan(step, (key, jnp.zeros(3)), length=4000)[1], np.uint32([0, 7])


@program("loops")
def update_in_a_branch():
    def step(i, x):
        return lax.cond(x[i, 0] > 0, lambda: x.at[i].multiply(2), lambda: x)

    return lambda x: lax.fori_loop(0, len(x), step, x), normal(6000, 24)


@program("loops")
def nested_updates():
    def row(i, table):
        def cell(j, table):
            return table.at[i, j].add(jnp.minimum(table[i - 1, j], table[i, j - 1]))

        return lax.fori_loop(1, table.shape[1], cell, table)

    return lambda table: lax.fori_loop(1, len(table), row, table), abs(normal(300, 300))


@program("loops")
def recurrent_net():
    def function(xs, into, again):
        def step(h, x):
            h = jnp.tanh(x @ into + h @ again)
            return h, h

        return lax.scan(step, jnp.zeros(64), xs)[1]

    return function, normal(2000, 32), weights(32, 64), weights(64, 64) / 2


@program("loops")
def lstm():
    def function(xs, w):
        def step(state, x):
            i, f, g, o = jnp.split(jnp.concatenate([x, state[0]], -1) @ w, 4, -1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        return lax.scan(step, (jnp.zeros((16, 128)),) * 2, xs)[1]

    return function, normal(200, 16, 64), weights(192, 512)


@program("chains")
def activations():
    def function(x):
        return jax.nn.softplus(x) * jnp.tanh(x) + jax.nn.gelu(x, approximate=False) * jax.nn.silu(x)

    return function, normal(2500, 1200)


@program("chains")
def cheap_chain():
    return lambda x, y: jnp.where(x > y, x * y + 1, jnp.abs(x - y) * 0.5), *normal(2, 2000, 2000)


@program("chains")
def adam():
    def update(w, g, m, v):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        return w - 1e-3 * (m / (jnp.sqrt(v) + 1e-8) + 0.01 * w), m, v

    shapes = [(512, 512), (512,), (512, 2048), (2048,)] * 3
    state = [[abs(normal(*shape)) for _ in "wgmv"] for shape in shapes]
    return lambda state: [update(*each) for each in state], state


@program("chains")
def heat_stencil():
    def step(_, u):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        return u.at[1:-1, 1:-1].set(0.2 * (u[1:-1, 1:-1] + around))

    return lambda u: lax.fori_loop(0, 40, step, u), normal(500, 500)


@program("chains")
def periodic_stencil():
    def step(_, u):
        return u + 0.1 * (sum(jnp.roll(u, by, axis) for by in (1, -1) for axis in range(3)) - 6 * u)

    return lambda u: lax.fori_loop(0, 8, step, u), normal(64, 96, 96)


@program("chains")
def softmax():
    return jax.nn.softmax, normal(8, 12, 256, 256)


@program("chains")
def batch_norm():
    def function(x):
        return jax.nn.relu((x - x.mean((0, 1, 2))) * lax.rsqrt(x.var((0, 1, 2)) + 1e-5))

    return function, normal(32, 56, 56, 64)


@program("chains")
def argmax():
    return lambda x: x.argmax(-1), normal(256, 32000)


@program("chains")
def distances():
    return lambda a, b: jnp.abs(a[:, None] - b).sum(-1).min(-1), normal(1000, 32), normal(600, 32)


@program("chains")
def random_normals():
    return lambda key: jax.random.normal(key, (1500, 1000)), np.uint32([0, 7])


@program("products")
def product_and_epilogue():
    return lambda x, w, b: jax.nn.gelu(x @ w + b), normal(4000, 192), weights(192, 896), normal(896)


@program("products")
def int8_product():
    operands = RANDOM.integers(-128, 128, (2, 960, 960), np.int8)
    return partial(jnp.dot, preferred_element_type=jnp.int32), *operands


@program("products")
def bf16_product():
    operands = normal(2, 960, 960).astype(jnp.bfloat16)
    return partial(jnp.dot, preferred_element_type=jnp.float32), *operands


@program("products")
def tiny_products():
    return jnp.matmul, *normal(2, 4096, 16, 16)


@program("products")
def attention():
    return partial(jax.nn.dot_product_attention, is_causal=True), *normal(3, 2, 512, 8, 64)


@program("products")
def strided_gradient():
    def loss(x, kernel):
        y = lax.conv_general_dilated(x, kernel, (4, 4), "SAME", dimension_numbers=IMAGES)
        return jnp.square(y).sum()

    return jax.grad(loss, (0, 1)), normal(4, 96, 96, 16), weights(7, 7, 16, 32)


@program("products")
def depthwise_convolution():
    def function(x, kernel):
        return lax.conv_general_dilated(
            x, kernel, (1, 1), "SAME", dimension_numbers=IMAGES, feature_group_count=x.shape[-1]
        )

    return function, normal(8, 56, 56, 96), weights(3, 3, 1, 96)


@program("moves")
def scatter_of_rows():
    function = partial(jax.ops.segment_sum, num_segments=8000)
    return function, normal(250_000, 24), indices(8000, 250_000)


@program("moves")
def segment_sum():
    return partial(jax.ops.segment_sum, num_segments=1000), normal(10**6), indices(1000, 10**6)


@program("moves")
def histogram():
    return lambda x: jnp.histogram(x, 256, (-4, 4))[0], normal(400_000)


@program("moves")
def embedding():
    return lambda table, i: table[i], normal(50000, 256), indices(50000, 32, 512)


@program("moves")
def interpolation():
    return jnp.interp, normal(250_000), np.linspace(-4, 4, 3000, dtype="f"), normal(3000)


@program("moves")
def running_sums():
    return lambda x, y: (x.cumsum(-1), y.cumsum()), normal(1500, 1500), normal(10**6)


@program("moves")
def transposes():
    return lambda x, y: (x.T, y.transpose(0, 3, 1, 2)), normal(2000, 1500), normal(16, 64, 64, 48)


@program("moves")
def pooling_gradient():
    def loss(x):
        window = (1, 2, 2, 1)
        return jnp.square(lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")).sum()

    return jax.grad(loss), normal(16, 64, 64, 32)


@program("moves")
def sort():
    return jnp.sort, normal(1 << 19)


@program("moves")
def top_k():
    return partial(lax.top_k, k=40), normal(32, 50000)


@program("algebra")
def real_fft():
    return jnp.fft.rfft, normal(768, 2048)


@program("algebra")
def fft_2d():
    return lambda x: abs(jnp.fft.fft2(x)), normal(4, 360, 480)


@program("algebra")
def small_inverses():
    return jnp.linalg.inv, positive_definite(10_000, 6)


@program("algebra")
def cholesky():
    return jnp.linalg.cholesky, positive_definite(800)


@program("algebra")
def solve():
    return jnp.linalg.solve, normal(512, 512) + 50 * np.eye(512, dtype="f"), normal(512)


@program("algebra")
def triangular_solve():
    function = partial(jax.scipy.linalg.solve_triangular, lower=True)
    return function, np.linalg.cholesky(positive_definite(700)), normal(700, 300)


@program("algebra")
def qr():
    return lambda a: [abs(factor) for factor in jnp.linalg.qr(a)], normal(600, 300)


@program("algebra")
def eigenvalues():
    return jnp.linalg.eigvalsh, positive_definite(220)
