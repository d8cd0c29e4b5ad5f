# SPDX-License-Identifier: MIT
"""A program of each kind that JAX's users run, on the chip beside XLA:CPU.

vtpu exec -- python tests/bench/jax_kinds.py [PATTERN]
"""

import argparse
import re
import statistics
from functools import partial

import jax
from jax_programs import PROGRAMS
from jax_timing import check, in_turns, on_both, print_heading, report, seconds_of


def measure(program):
    """The ratios of the run times and of the compile times."""
    function, *host = program.make()
    arguments = on_both(host)
    lowered = [jax.jit(function).lower(*each) for each in arguments]
    compile_times, compiled = zip(*(seconds_of(each.compile) for each in lowered), strict=True)
    works = [partial(each, *values) for each, values in zip(compiled, arguments, strict=True)]
    check(program.name, *(work() for work in works), program.share)
    return report(program.name, *in_turns(works, 7)), compile_times[0] / compile_times[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the programs' groups or names")
    pattern = parser.parse_args().pattern
    chosen = [each for each in PROGRAMS if re.search(pattern, f"{each.group} {each.name}")]
    if not chosen:
        parser.error(f"no program matches '{pattern}'")
    print_heading()
    ratios, compile_ratios = zip(*map(measure, chosen), strict=True)
    mean = statistics.geometric_mean
    for group in dict.fromkeys(each.group for each in chosen):
        own = [ratio for ratio, each in zip(ratios, chosen, strict=True) if each.group == group]
        print(f"  {group}: geometric mean {mean(own):.3f} x, worst {max(own):.3f} x")
    print(f"  all {len(ratios)}: geometric mean {mean(ratios):.3f} x, worst {max(ratios):.3f} x")
    print(f"  compile time: geometric mean {mean(compile_ratios):.3f} x")


if __name__ == "__main__":
    main()
