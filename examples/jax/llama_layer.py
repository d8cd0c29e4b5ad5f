# SPDX-License-Identifier: MIT
"""One decoder layer of Llama 3 8B's shape, with random weights, forward and backward in bf16.

vtpu exec -- python examples/jax/llama_layer.py --compare
"""

import argparse
import sys
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import llama
from bf16_error import Results, agrees_with_cpu

LLAMA_3_8B = llama.Config(
    hidden_size=4096,
    intermediate_size=14336,
    num_attention_heads=32,
    num_key_value_heads=8,
    num_hidden_layers=32,
    rms_norm_eps=1e-5,
    rope_theta=500000,
)


@partial(jax.jit, static_argnums=(1, 2))
def random_array(seed: int, shape: tuple[int, ...], scale: float) -> jax.Array:
    uniform = jax.random.uniform(jax.random.key(seed), shape, minval=-scale, maxval=scale)
    return uniform.astype(jnp.bfloat16)


def forward_and_backward(layer: llama.Layer, x: jax.Array, cotangent: jax.Array) -> Results:
    output, backward = jax.vjp(lambda w, x: llama.decoder_layer(LLAMA_3_8B, w, x)[0], layer, x)
    of_weights, of_input = backward(cotangent)
    return {"output": output, "weights' gradients": of_weights, "input's gradient": of_input}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=2048)
    parser.add_argument("--compare", action="store_true", help="check the results with XLA:CPU")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("give at least one token")

    layer = {
        name: random_array(seed, shape, (3 / shape[1]) ** 0.5 if len(shape) > 1 else 2)
        for seed, (name, shape) in enumerate(LLAMA_3_8B.layer_shapes().items())
    }
    shape = options.tokens, LLAMA_3_8B.hidden_size
    arguments = layer, random_array(100, shape, 1), random_array(101, shape, 1)
    results = jax.jit(forward_and_backward)(*arguments)
    for name, result in results.items():
        squares = sum(jnp.square(x.astype(jnp.float32)).sum() for x in jax.tree.leaves(result))
        print(f"the norm of the {name} is {jnp.sqrt(squares):.7g}")

    def compute(dtype: Any) -> Any:
        converted = jax.tree.map(lambda x: x.astype(dtype), jax.device_get(arguments))
        return jax.jit(forward_and_backward)(*converted)

    return 1 if options.compare and not agrees_with_cpu(results, compute) else 0


if __name__ == "__main__":
    sys.exit(main())
