# SPDX-License-Identifier: MIT
"""SmolLM2-135M in bf16: it reads 1,024 tokens, writes some more, and takes a fine-tuning step.

vtpu exec -- python examples/jax/smollm.py --compare
"""

import argparse
import json
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import llama
from bf16_error import Results, agrees_with_cpu
from gpt2 import find
from safetensors import safe_open
from tokenizers import Tokenizer

LEARNING_RATE = 0.01


def load_weights(model: str, config: llama.Config, dtype: Any) -> llama.Weights:
    with safe_open(find(model, "model.safetensors"), "numpy") as file:

        def array(name: str) -> jax.Array:
            return jnp.asarray(file.get_tensor(f"model.{name}.weight")).astype(dtype)

        def stacked(name: str) -> jax.Array:
            return jnp.stack([array(f"layers.{i}.{name}") for i in range(config.num_hidden_layers)])

        layers = {name: stacked(name) for name in config.layer_shapes()}
        return {"embedding": array("embed_tokens"), "norm": array("norm"), "layers": layers}


def generate(
    config: llama.Config, weights: llama.Weights, text: list[int], known: int, count: int
) -> list[jax.Array]:
    """Gives the logits after `known` tokens, and after each of `count` more.

    Where the text runs out, the likeliest token is appended to it.
    """
    cache = llama.empty_cache(config, known + count, weights["norm"].dtype)
    predictions, start = [], 0
    for end in range(known, known + count + 1):
        logits, cache = llama.predict(config, weights, cache, jnp.array(text[start:end]), start)
        predictions.append(logits)
        if len(text) == end:
            text.append(int(logits.argmax()))
        start = end
    return predictions


def fine_tune(config: llama.Config, weights: llama.Weights, tokens: jax.Array) -> Results:
    """One step of gradient descent."""
    before, gradients = jax.value_and_grad(llama.loss, 1)(config, weights, tokens)
    weights = jax.tree.map(lambda w, g: w - LEARNING_RATE * g, weights, gradients)
    return {"gradients": gradients, "losses": (before, llama.loss(config, weights, tokens))}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="or a folder")
    parser.add_argument("--text", type=Path, default=Path(llama.__file__), help="a file to read")
    parser.add_argument("--prefill", type=int, default=1024, help="how many of its tokens")
    parser.add_argument("--tokens", type=int, default=16, help="how many to write")
    parser.add_argument("--compare", action="store_true", help="check the results with XLA:CPU")
    options = parser.parse_args()

    published = json.loads(find(options.model, "config.json").read_text())
    if not published.get("tie_word_embeddings") or published.get("rope_scaling"):
        parser.error("the model must have tied embeddings, and no rope_scaling")
    config = llama.Config(*(published[field.name] for field in fields(llama.Config)))
    tokenizer = Tokenizer.from_file(str(find(options.model, "tokenizer.json"))).compile()
    text = list(tokenizer.encode(options.text.read_text(encoding="utf-8-sig")).ids)
    known = options.prefill
    if not 2 <= known <= len(text) or options.tokens < 1:
        parser.error(f"prefill 2 to {len(text)} tokens of {options.text}, and write at least 1")
    del text[known:]

    # The first run writes the text, and later ones follow it, so that all see the same tokens.
    def compute(dtype: Any) -> Results:
        weights = load_weights(options.model, config, dtype)
        prefill, *decoding = generate(config, weights, text, known, options.tokens)
        tuning = fine_tune(config, weights, jnp.array(text[:known]))
        return {"prefill's logits": prefill, "decoding's logits": decoding} | tuning

    results = compute(jnp.bfloat16)
    print(f"after {known} tokens, which end {tokenizer.decode(text[:known][-16:])!r},")
    print(f"it writes {tokenizer.decode(text[known:-1])!r}")
    print("a step takes the loss from {:.7f} to {:.7f}".format(*results["losses"]))
    return 1 if options.compare and not agrees_with_cpu(results, compute) else 0


if __name__ == "__main__":
    sys.exit(main())
