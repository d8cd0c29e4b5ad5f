# SPDX-License-Identifier: MIT
"""The JAX programs that are measured. Each gives a function and its arguments."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

RANDOM = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return RANDOM.standard_normal(shape, np.float32) * np.float32(scale)


def weights(*shape):
    return normal(*shape, scale=np.prod(shape[:-1]) ** -0.5)


def layer_norm(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-5)


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def training_step(loss):
    def step(parameters, *batch):
        value, gradients = jax.value_and_grad(loss)(parameters, *batch)
        return jax.tree.map(lambda p, g: p - 0.01 * g, parameters, gradients), value

    return step


def matmul():
    return (lambda a, b: jax.nn.relu(a @ b) @ b.T), (normal(1000, 1024), weights(1024, 1500))


def transformer_step():
    width, heads, vocabulary = 256, 4, 2048

    def loss(parameters, tokens):
        embedding, layers = parameters
        x = embedding[tokens[:, :-1]]
        visible = jnp.tril(jnp.ones((x.shape[1], x.shape[1]), bool))
        for mix, project, up, down in layers:
            q, k, v = jnp.split((layer_norm(x) @ mix).reshape(*x.shape[:2], 3 * heads, -1), 3, 2)
            scores = jnp.einsum("bqhf,bkhf->bhqk", q, k) / 8
            attention = jax.nn.softmax(jnp.where(visible, scores, -1e9))
            x += jnp.einsum("bhqk,bkhf->bqhf", attention, v).reshape(x.shape) @ project
            x += jax.nn.gelu(layer_norm(x) @ up) @ down
        return cross_entropy(layer_norm(x) @ embedding.T, tokens[:, 1:])

    shapes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    layers = [[weights(*shape) for shape in shapes] for _ in range(4)]
    tokens = RANDOM.integers(vocabulary, size=(8, 129), dtype=np.int32)
    return training_step(loss), ((weights(vocabulary, width), layers), tokens)


def convnet_step():
    def loss(parameters, x, labels):
        *kernels, head = parameters
        for kernel in kernels:
            x = lax.conv_general_dilated(
                x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            x = lax.reduce_window(
                jnp.tanh(x), -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
            )
        return cross_entropy(x.reshape(len(x), -1) @ head, labels)

    kernels = [weights(3, 3, *features) for features in ((3, 32), (32, 64), (64, 128))]
    labels = RANDOM.integers(10, size=64, dtype=np.int32)
    return training_step(loss), ([*kernels, weights(2048, 10)], normal(64, 32, 32, 3), labels)


def norm_and_softmax():
    def function(x, scale, bias):
        return jax.nn.softmax(layer_norm(x) * scale + bias)

    return function, (normal(4096, 1000), normal(1000), normal(1000))


def decode():
    def function(x, layers):
        for up, down in layers:
            x += jax.nn.gelu(layer_norm(x) @ up) @ down
        return x

    return function, (
        normal(1, 1024),
        [(weights(1024, 4096), weights(4096, 1024)) for _ in range(6)],
    )


def lookup_and_sort():
    def function(table, indices):
        return jnp.sort(table[indices].max(-1))

    return function, (normal(50000, 128), RANDOM.integers(50000, size=(64, 2048), dtype=np.int32))


WORKLOADS = [matmul, transformer_step, convnet_step, norm_and_softmax, decode, lookup_and_sort]
