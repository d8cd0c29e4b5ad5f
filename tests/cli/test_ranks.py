#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Arrays with more dimensions than a vtpu_shape holds, in `vtpu run`."""

from pathlib import Path
from typing import Any

import numpy as np
from command import fails, main, succeeds, vtpu
from numpy.typing import NDArray

SHAPES = [(3, *[2] * 15, 5), (2, 1, 3, 1) * 8]


def type_of(shape: tuple[int | str, ...], element: str = "i32") -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def save_program(shape: tuple[int, ...]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Writes p.mlir and x.npy, and gives the results. The first is made in the argument's place."""
    x = np.arange(np.prod(shape), dtype="i4").reshape(shape)
    order = np.random.default_rng(0).permutation(len(shape)).tolist()
    turned = (x + x).transpose(order)
    same, other = type_of(shape), type_of(turned.shape)
    np.save("x.npy", np.asfortranarray(x))
    Path("p.mlir").write_text(f"""
    func.func @main(%x: {same} {{tf.aliasing_output = 0}}) -> ({same}, {other}) {{
      %0 = stablehlo.add %x, %x : {same}
      %1 = stablehlo.transpose %0, dims = {order} : ({same}) -> {other}
      %2 = stablehlo.reverse %x, dims = [0] : {same}
      return %2, %1 : {same}, {other}
    }}""")
    return x[::-1], turned


def test_files_keep_their_dimensions_from_text_and_from_a_saved_executable() -> None:
    for shape in SHAPES:
        results = save_program(shape)
        succeeds(vtpu("compile", "p.mlir", "-o", "p.vtpu"))
        for program in ("p.mlir", "p.vtpu"):
            said = succeeds(vtpu("run", program, "x.npy", "-o", program + ".out"))
            assert f"result 0: s32[{','.join(map(str, shape))}] " in said
            for i, expected in enumerate(results):
                assert np.array_equal(np.load(f"{program}.out/{i}.npy"), expected)


def test_as_many_elements_in_other_dimensions_are_refused() -> None:
    x, _ = save_program(SHAPES[0])
    np.save("turned.npy", x.T)
    fails(vtpu("run", "p.mlir", "turned.npy", "-o", "out"), "has size 5 in dimension 0")
    np.save("flat.npy", x.ravel())
    fails(vtpu("run", "p.mlir", "flat.npy", "-o", "out"), "has rank 1, and the program expects 17")
    takes_flat = f"func.func @main(%x: {type_of((x.size,))}) {{ return }}".encode()
    fails(vtpu("run", "-", "x.npy", given=takes_flat), "has rank 17, and the program expects a")


def test_no_layout_joins_the_parts_of_one() -> None:
    save_program(SHAPES[0])
    on_two = ("run", "p.mlir", "x.npy", "-o", "out", "--mesh", "|x=2|*TPU")
    fails(vtpu(*on_two, "--result-layout", "0=x"), "no layout divides an array of a rank over 16")


def test_a_dynamic_one_and_a_higher_rank_are_refused() -> None:
    for shape, words in [
        (("?", *[1] * 16), "must have a static shape"),
        ((1,) * 33, "limit of 32"),
    ]:
        text = f"func.func @main(%x: {type_of(shape)}) {{ return }}"
        fails(vtpu("run", "-", given=text.encode()), words)


if __name__ == "__main__":
    main(globals())
