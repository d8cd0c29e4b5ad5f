# SPDX-License-Identifier: MIT
"""A language model's decoding beside XLA:CPU's, and beside the host's memory bandwidth.

vtpu exec -- python tests/bench/jax_decoding.py [PATTERN]
"""

import argparse
import json
import re
import statistics
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax_timing import PLATFORMS, check, in_turns, on_both, print_heading, report
from jax_workloads import normal

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples/jax"))
import gpt2
import llama

TOKENS = 16


def bandwidth():
    """Bytes a second from an array too large for the caches, by the fastest reader to hand."""
    matrix, vector = on_both([np.ones((1 << 17, 1024), "f"), np.ones(1024, "f")])[1]
    (times,) = in_turns([partial(jax.jit(jnp.dot), matrix, vector)], 7)
    return matrix.nbytes / statistics.median(times)


def gpt2_works():
    model = "openai-community/gpt2"
    config = json.loads(gpt2.find(model, "config.json").read_text())
    weights = [gpt2.load_weights(model, jax.devices(platform)[0]) for platform in PLATFORMS]
    works = [partial(gpt2.generate, each, config, [464], TOKENS) for each in weights]
    assert works[0]() == works[1](), "the tokens differ"
    return works, weights[0]


def llama_works(dtype, share):
    """SmolLM2-135M's shapes with random weights. Both platforms are fed the same tokens."""
    config = llama.Config(576, 1536, 9, 3, 30, 1e-5, 1e5)
    layers = {
        name: normal(config.num_hidden_layers, *shape, scale=0.02) + (len(shape) == 1)
        for name, shape in config.layer_shapes().items()
    }
    host = {"embedding": normal(49152, 576, scale=0.1), "norm": np.ones(576), "layers": layers}
    weights = on_both(jax.tree.map(lambda array: array.astype(dtype), host))

    def decode(own):
        with jax.default_device(own["norm"].device):
            cache = llama.empty_cache(config, 256, dtype)
            for position in range(TOKENS):
                logits, cache = llama.predict(config, own, cache, np.int32([position]), position)
        return logits

    works = [partial(decode, each) for each in weights]
    check("logits", *(work() for work in works), share)
    return works, weights[0]


MODELS = {
    "gpt2_f32": gpt2_works,
    "llama_f32": partial(llama_works, np.float32, 1e-4),
    "llama_bf16": partial(llama_works, jnp.bfloat16, 5e-2),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the models' names")
    pattern = parser.parse_args().pattern
    chosen = [name for name in MODELS if re.search(pattern, name)]
    if not chosen:
        parser.error(f"no model matches '{pattern}'")
    host_rate = bandwidth()
    print(f"  the host reads {host_rate / 1e9:.1f} GB/s")
    print_heading()
    for name in chosen:
        works, weights = MODELS[name]()
        times = in_turns(works, 5)
        ratio = report(f"{name}, {TOKENS} tokens", *times)
        rate = TOKENS / statistics.median(times[0])
        read = rate * sum(leaf.nbytes for leaf in jax.tree.leaves(weights)) / host_rate
        print(f"    {rate:.1f} tokens a second: {1 / ratio:.2f} x XLA's, {read:.0%} of bandwidth")


if __name__ == "__main__":
    main()
