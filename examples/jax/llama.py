# SPDX-License-Identifier: MIT
"""The Llama architecture in plain JAX, which smollm.py and llama_layer.py run.

It computes in the type of its weights, except for norms, softmax and logits, which are in f32.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

# One layer's arrays by name. A matrix is [outputs, inputs], as published weights have it.
Layer = dict[str, jax.Array]
# "embedding", "norm", and in "layers" one Layer whose arrays are all the layers', stacked.
Weights = dict[str, Any]
# Keys and values, each [position, head, feature]. A whole model's have the layer in front.
Cache = tuple[jax.Array, jax.Array]


@dataclass(frozen=True)
class Config:
    """The names are those in a published model's config.json."""

    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_key_value_heads: int
    num_hidden_layers: int
    rms_norm_eps: float
    rope_theta: float

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.num_attention_heads

    def layer_shapes(self) -> dict[str, tuple[int, ...]]:
        width, inner = self.hidden_size, self.intermediate_size
        shared = self.num_key_value_heads * self.head_size
        return {
            "input_layernorm": (width,),
            "self_attn.q_proj": (width, width),
            "self_attn.k_proj": (shared, width),
            "self_attn.v_proj": (shared, width),
            "self_attn.o_proj": (width, width),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (inner, width),
            "mlp.up_proj": (inner, width),
            "mlp.down_proj": (width, inner),
        }


def normalise(config: Config, x: jax.Array, scale: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    mean_square = jnp.square(wide).mean(-1, keepdims=True)
    return (wide * jax.lax.rsqrt(mean_square + config.rms_norm_eps)).astype(x.dtype) * scale


def rotate(config: Config, x: jax.Array, positions: jax.Array) -> jax.Array:
    """Rotary position embedding, of [position, head, feature]."""
    half = config.head_size // 2
    angles = positions[:, None, None] * config.rope_theta ** (-jnp.arange(half) / half)
    first, second, cos, sin = x[..., :half], x[..., half:], jnp.cos(angles), jnp.sin(angles)
    turned = [first * cos - second * sin, second * cos + first * sin]
    return jnp.concatenate(turned, -1).astype(x.dtype)


def attend(query: jax.Array, cache: Cache, positions: jax.Array) -> jax.Array:
    """Several heads of the query share each head of the keys and values."""
    keys, values = cache
    length, heads, features = keys.shape
    grouped = query.reshape(len(query), heads, -1, features)
    scores = jnp.einsum("qhgf,khf->hgqk", grouped, keys, preferred_element_type=jnp.float32)
    visible = jnp.arange(length) <= positions[:, None]
    attention = jax.nn.softmax(jnp.where(visible, scores / features**0.5, -jnp.inf))
    attended = jnp.einsum("hgqk,khf->qhgf", attention.astype(values.dtype), values)
    return attended.reshape(len(query), -1)


def decoder_layer(
    config: Config, layer: Layer, x: jax.Array, cache: Cache | None = None, start: Any = 0
) -> tuple[jax.Array, Cache]:
    """x is [position, feature], from `start` on. With no cache it is the whole text."""
    positions = start + jnp.arange(len(x))
    normal = normalise(config, x, layer["input_layernorm"])
    query, key, value = (
        (normal @ layer[f"self_attn.{name}_proj"].T).reshape(len(x), -1, config.head_size)
        for name in "qkv"
    )
    query, key = rotate(config, query, positions), rotate(config, key, positions)
    if cache is not None:
        key = jax.lax.dynamic_update_slice_in_dim(cache[0], key, start, 0)
        value = jax.lax.dynamic_update_slice_in_dim(cache[1], value, start, 0)
    x += attend(query, (key, value), positions) @ layer["self_attn.o_proj"].T
    normal = normalise(config, x, layer["post_attention_layernorm"])
    hidden = jax.nn.silu(normal @ layer["mlp.gate_proj"].T) * (normal @ layer["mlp.up_proj"].T)
    return x + hidden @ layer["mlp.down_proj"].T, (key, value)


def logits_of(config: Config, weights: Weights, x: jax.Array) -> jax.Array:
    """The embedding is the output matrix too."""
    normal = normalise(config, x, weights["norm"])
    return jnp.matmul(normal, weights["embedding"].T, preferred_element_type=jnp.float32)


def empty_cache(config: Config, length: int, dtype: Any) -> Cache:
    shape = config.num_hidden_layers, length, config.num_key_value_heads, config.head_size
    return jnp.zeros(shape, dtype), jnp.zeros(shape, dtype)


@partial(jax.jit, static_argnames="config", donate_argnames="cache")
def predict(
    config: Config, weights: Weights, cache: Cache, tokens: jax.Array, start: int
) -> tuple[jax.Array, Cache]:
    """Takes in the tokens from position `start` on, and gives the logits of the next one."""

    def run_layer(x: jax.Array, own: tuple[Layer, Cache]) -> tuple[jax.Array, Cache]:
        return decoder_layer(config, own[0], x, own[1], start)

    x, cache = jax.lax.scan(run_layer, weights["embedding"][tokens], (weights["layers"], cache))
    return logits_of(config, weights, x[-1]), cache


@partial(jax.jit, static_argnames="config")
def loss(config: Config, weights: Weights, tokens: jax.Array) -> jax.Array:
    """The mean cross entropy of each token, given those before it."""

    def run_layer(x: jax.Array, layer: Layer) -> tuple[jax.Array, None]:
        return decoder_layer(config, layer, x)[0], None

    x = weights["embedding"][tokens[:-1]]
    x, _ = jax.lax.scan(jax.checkpoint(run_layer), x, weights["layers"])
    likelihoods = jax.nn.log_softmax(logits_of(config, weights, x))
    return -jnp.take_along_axis(likelihoods, tokens[1:, None], 1).mean()
