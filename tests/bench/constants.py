# SPDX-License-Identifier: MIT
"""Host memory for a program's large constants: the growth of peak RSS, in multiples of their size.

vtpu exec -- python tests/bench/constants.py [PATTERN] [--mib N]

Each case is a process of its own. For the command, the figure is its whole peak. JAX's cases have
XLA:CPU as their peer; JAX itself has three copies while it serialises a program for a plugin.
On the sim the figures include HBM.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

COLUMNS = 1024
# The element type, what is done with the constants, how many there are, and the chips.
JAX_CASES = [
    *[
        (kind, "summed", 1, 1)
        for kind in ("float32", "bfloat16", "int8", "bool", "float64", "complex64", "complex128")
    ],
    *[("float32", use, 1, 1) for use in ("multiplied", "transposed", "converted", "returned")],
    ("float32", "summed", 400, 1),
    ("float32", "returned", 400, 1),
    ("float32", "sharded", 1, 2),
]
FORMS = ("hex", "dense_resource", "bytecode", "saved")


def resident_bytes(field):
    return 1024 * int(re.search(field + r":\s*(\d+)", Path("/proc/self/status").read_text())[1])


def constant_of(kind, size):
    import jax.numpy as jnp
    import numpy as np

    dtype = jnp.dtype(kind)
    rows = max(size // dtype.itemsize // COLUMNS, 2)
    constant = np.zeros((rows, COLUMNS), dtype)
    constant[np.arange(rows), np.arange(rows) % COLUMNS] = 1
    return constant


def program_of(use, constants):
    """A function of a row of ones, each of whose results sums to a constant's count of rows."""
    import jax.numpy as jnp

    def one(x, c):
        if use == "multiplied":
            return jnp.matmul(c, x)
        if use == "transposed":
            return (jnp.asarray(c).T * x[:, None]).sum(1)
        if use == "converted":
            return (jnp.asarray(c).astype("bfloat16") * x).sum(0)
        return jnp.asarray(c) if use == "returned" else (c * x).sum(0, dtype=x.dtype)

    return lambda x: [one(x, c) for c in constants]


def jax_case(platform, kind, use, count, chips, size):
    """Prints the growth, which a small run of the same program has taken the fixed costs out of."""
    import jax
    import numpy as np

    jax.config.update("jax_enable_x64", kind in ("float64", "complex128"))
    jax.config.update("jax_num_cpu_devices", chips)
    mesh = jax.sharding.Mesh(jax.devices(platform)[:chips], "x")
    x = np.ones(COLUMNS, kind if kind in ("float64", "complex64", "complex128") else "float32")
    x = jax.device_put(x, jax.NamedSharding(mesh, jax.P("x")))
    for each in (1, size // count):
        constants = [constant_of(kind, each) for _ in range(count if each > 1 else 1)]
        for i, constant in enumerate(constants):
            constant[:] = np.roll(constant, i, axis=1)
        Path("/proc/self/clear_refs").write_text("5")
        before = resident_bytes("VmRSS")
        results = jax.block_until_ready(jax.jit(program_of(use, constants))(x))
        growth = resident_bytes("VmHWM") - before
        assert all(np.asarray(r).sum() == len(c) for r, c in zip(results, constants, strict=True))
    print(growth / size)


def write_forms(folder, size):
    """One program in each form that JAX can write, and its input."""
    import jax
    import numpy as np

    constant, x = constant_of("float32", size), np.ones(COLUMNS, "float32")
    function = jax.jit(program_of("summed", [constant]))
    text = function.lower(x).as_text()
    np.save(folder / "x.npy", x)
    (folder / "hex").write_text(text)
    before, digits, after = re.split(r'dense<"0x(\w*)">', text)
    (folder / "dense_resource").write_text(
        f"{before}dense_resource<w>{after}"
        f'{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{digits}" }} }} #-}}'
    )
    (folder / "bytecode").write_bytes(jax.export.export(function)(x).mlir_module_serialized)


def in_child(call, **environment):
    """The output of one of this file's functions. A child's peak RSS starts at this process's."""
    script = f"from pathlib import PosixPath; import constants; constants.{call}"
    environment = {**os.environ, **environment}
    return subprocess.check_output(
        [sys.executable, "-B", "-c", script], cwd=Path(__file__).parent, env=environment, text=True
    )


def cost_of(*command):
    """Peak RSS and CPU seconds."""
    with subprocess.Popen(["vtpu", *command], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return 1024 * usage.ru_maxrss, usage.ru_utime + usage.ru_stime


def command_costs(size):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        in_child(f"write_forms({folder!r}, {size})", JAX_PLATFORMS="cpu")
        for form in FORMS:
            if form != "saved":
                yield f"compile, {form}", cost_of("compile", folder / form, "-o", folder / "saved")
            yield f"run, {form}", cost_of("run", folder / form, folder / "x.npy")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="of the cases' names")
    parser.add_argument("--mib", type=int, default=200, help="the constants' size")
    options = parser.parse_args()
    size = options.mib << 20
    if re.search(options.pattern, "vtpu"):
        for name, (peak, seconds) in command_costs(size):
            print(f"{'vtpu ' + name:44} {peak / size:5.2f}   in {seconds:.1f} s of CPU")
    for kind, use, count, chips in JAX_CASES:
        name = f"jax, {count} {kind} {use}" + (f" on {chips} chips" if chips > 1 else "")
        if re.search(options.pattern, name):
            ours, theirs = (
                float(
                    in_child(
                        f"jax_case({platform!r}, {kind!r}, {use!r}, {count}, {chips}, {size})",
                        VTPU_CHIPS=str(chips),
                    )
                )
                for platform in ("tpu", "cpu")
            )
            print(f"{name:44} {ours:5.2f}   XLA:CPU {theirs:5.2f}   ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
