#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Programs whose constants make them large enough for the command to map their files."""

from pathlib import Path

import numpy as np
from command import fails, main, succeeds, vtpu

CONSTANT = np.arange(1_100_000, dtype=np.int32)
DIGITS = CONSTANT.tobytes().hex().upper()


def program(literal: str) -> str:
    return (
        f"!a = tensor<{len(CONSTANT)}xi32>\nfunc.func @main() -> !a {{\n"
        f"%c = stablehlo.constant {literal} : !a\n"
        "%r = stablehlo.negate %c : !a\nreturn %r : !a }\n"
    )


HEX = program(f'dense<"0x{DIGITS}">')


def check(path: str, given: bytes = b"") -> None:
    succeeds(vtpu("run", path, "-o", "out", given=given))
    assert np.array_equal(np.load("out/0.npy"), -CONSTANT)


def test_a_constant_may_be_digits_a_list_or_a_resource() -> None:
    resources = f'{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{DIGITS}" }} }} #-}}'
    listed = program(f"dense<{CONSTANT.tolist()}>")
    for text in (HEX, listed, program("dense_resource<w>") + resources):
        Path("p.mlir").write_text(text)
        check("p.mlir")
    check("-", HEX.encode())


def test_a_saved_executable_has_it_once_and_gives_its_module_whole() -> None:
    Path("p.mlir").write_text(HEX)
    succeeds(vtpu("compile", "p.mlir", "-o", "p.vtpu"))
    assert Path("p.vtpu").stat().st_size < 1.01 * CONSTANT.nbytes
    check("p.vtpu")
    Path("again.mlir").write_text(succeeds(vtpu("disassemble", "p.vtpu", "--module")))
    check("again.mlir")


def test_a_file_that_ends_in_the_digits_at_the_end_of_a_page_is_refused() -> None:
    Path("p.mlir").write_text(HEX[: 8 << 20])
    fails(vtpu("run", "p.mlir"), "p.mlir:3:", "to end this string")


if __name__ == "__main__":
    main(globals())
