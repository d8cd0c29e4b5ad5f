# SPDX-License-Identifier: MIT
"""One host of the job that chaos.py disturbs: python chaos_job.py FOLDER

It repeats a computation, and prints `result DIGEST` or `failed MESSAGE` each time. After a failure
it waits to be told to go on or to leave. Orders come through the FIFO that has its index as a name.
"""

import hashlib
import os
import queue
import sys
import threading
from pathlib import Path

import jax
import numpy as np
import vtpu
from jax.sharding import Mesh, PartitionSpec

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples/jax"))
import multi_host
import ring

HOST = os.environ.get("VTPU_HOST_INDEX", "0")
after_failure = queue.Queue()


def report(text):
    print(f"@{HOST} {text}".replace("\n", " "), flush=True)


def obey(fifo):
    for line in fifo:
        order = line.strip()
        if order in ("initialize", "leave"):
            after_failure.put(order)
        elif order == "cancel":
            vtpu.cancel()
        else:
            vtpu.fault(order, host=jax.process_index())


def make_computation():
    """Training steps, an all_reduce of many rounds, and a Pallas kernel with remote DMAs."""
    grid = Mesh(np.reshape(jax.devices(), (-1, 2)), ("data", "model"))
    line, rows = Mesh(jax.devices(), "x"), PartitionSpec("x")
    step = jax.jit(multi_host.step)

    def spread(function):
        return jax.jit(
            jax.shard_map(function, mesh=line, in_specs=rows, out_specs=rows, check_vma=False)
        )

    large_sum, ring_sum = spread(lambda x: jax.lax.psum(x, "x")), spread(ring.all_reduce)

    def compute():
        weights = multi_host.first_weights(grid)
        for seed in range(4):
            x = multi_host.random_array(grid, (64, multi_host.WIDTH), PartitionSpec("data"), seed)
            weights, _ = step(weights, x)
        large = large_sum(multi_host.random_array(line, (line.size, 1 << 18), rows, 0))
        small = ring_sum(multi_host.random_array(line, (8 * line.size, 128), rows, 0))
        whole = multi_host.multihost_utils.process_allgather([weights, large, small], tiled=True)
        return hashlib.sha256(b"".join(x.tobytes() for x in jax.tree.leaves(whole))).hexdigest()

    return compute


def main():
    fifo = os.fdopen(os.open(Path(sys.argv[1], HOST), os.O_RDWR))
    threading.Thread(target=obey, args=(fifo,), daemon=True).start()
    report(f"pid {os.getpid()}")
    try:
        jax.distributed.initialize()
        compute = make_computation()
    except RuntimeError as error:
        report(f"failed {error}")
        after_failure.get()
        sys.exit(1)
    while True:
        try:
            report(f"result {compute()}")
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            report(f"failed {error}")
            if after_failure.get() == "leave":
                sys.exit(1)
            vtpu.cancel()
            vtpu.initialize()


if __name__ == "__main__":
    main()
