# SPDX-License-Identifier: MIT
"""Six workloads on the chip beside XLA:CPU: run time, compile time and memory.

vtpu exec -- python tests/bench/jax_bench.py [PATTERN]
"""

import argparse
import re
import statistics

import jax
from jax_timing import check, in_turns, on_both, print_heading, report, seconds_of
from jax_workloads import WORKLOADS


def peak_memory(compiled, arguments, results):
    """Tile padding aside: the arrays' own bytes, and the compiler's temporaries."""
    arrays = sum(leaf.nbytes for leaf in jax.tree.leaves((arguments, results)))
    return arrays + compiled.memory_analysis().temp_size_in_bytes


def measure(workload):
    function, host = workload()
    arguments = on_both(host)
    compile_times = [], []
    for _ in range(5):
        jax.clear_caches()
        lowered = [jax.jit(function).lower(*each) for each in arguments]
        compiled = []
        for each, times in zip(lowered, compile_times, strict=True):
            seconds, result = seconds_of(each.compile)
            times.append(seconds)
            compiled.append(result)
    works = [lambda c=c, a=a: c(*a) for c, a in zip(compiled, arguments, strict=True)]
    results = [work() for work in works]
    check(workload.__name__, *results)
    ratio = report(workload.__name__, *in_turns(works))
    report("  compiling", *compile_times)
    ours, theirs = map(peak_memory, compiled, arguments, results)
    sizes = " ".join(f"{size / 2**20:8.1f} MiB" for size in (ours, theirs))
    print(f"    {'peak memory':24} {sizes} {ours / theirs:7.3f} x")
    return ratio, *map(statistics.median, compile_times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the workloads' names")
    pattern = parser.parse_args().pattern
    chosen = [each for each in WORKLOADS if re.search(pattern, each.__name__)]
    if not chosen:
        parser.error(f"no workload matches '{pattern}'")
    print_heading()
    ratios, ours, theirs = zip(*map(measure, chosen), strict=True)
    mean = statistics.geometric_mean
    print(f"  run time: geometric mean {mean(ratios):.3f} x, worst {max(ratios):.3f} x")
    print(
        f"  compile time: geometric mean {mean(ours) / mean(theirs):.3f} x,",
        f"in all {sum(ours) / sum(theirs):.3f} x",
    )


if __name__ == "__main__":
    main()
