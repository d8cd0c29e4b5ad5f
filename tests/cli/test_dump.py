#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""`vtpu dump` on files. dumps/fault.txt is the driver's own; test_chips.py takes fresh ones."""

import json
import re
from typing import Any

from command import PROGRAMS, Result, fails, main, succeeds, vtpu

FAULT = PROGRAMS.parent / "dumps/fault.txt"
TEXT = FAULT.read_bytes()


def dump(text: bytes, *options: str) -> Result:
    return vtpu("dump", "-", *options, given=text)


def decode(text: bytes) -> Any:
    return json.loads(succeeds(dump(text, "--json")))


def with_code(code: bytes) -> bytes:
    return re.sub(rb"code: \w+", b"code: " + code, TEXT)


def test_the_faulting_instruction_is_disassembled() -> None:
    said = succeeds(vtpu("dump", FAULT))
    assert "the transfer failed (address 0x1bc0)" in said
    assert "=> 0x200400  load r6, u64, memory, r1, 128\n" in said and "r1 = 0x1b40" in said
    assert "0x200478  jump @200360\n" in said
    report = decode(TEXT)
    assert (report["reason"], report["fault"]["address"]) == ("fault", hex(0x1B40 + 128))
    assert report["fault"]["job"]["instructions"][0] == "load r6, u64, memory, r1, 128"
    assert report["cores"][1] == {"state": "idle", "job": None}


def test_code_that_is_missing_or_no_instruction_is_called_so() -> None:
    assert "no code is mapped there" in succeeds(dump(with_code(b"")))
    assert "=> 0x200400  .word 0x0000ffff" in succeeds(dump(with_code(b"ffff0000")))
    assert "needs 24 bytes, and the dump holds 6" in succeeds(dump(with_code(b"180005000d00")))
    assert "in 0 places" in succeeds(dump(TEXT, "--program", str(PROGRAMS / "endless.mlir")))


def test_a_chip_that_did_not_answer_has_no_cores() -> None:
    text = TEXT[: TEXT.index(b"status")] + b"status: unreadable\nend: vtpu-coredump\n"
    assert "could not be read" in succeeds(dump(text))
    assert (decode(text)["readable"], decode(text)["cores"]) == (False, [])


def test_a_copy_from_an_editor_or_a_later_driver_reads_the_same() -> None:
    expected = decode(TEXT)
    assert decode(b"\xef\xbb\xbf" + TEXT.replace(b"\n", b" \r\n\r\n")) == expected
    assert decode(TEXT.replace(b"  queue:", b"\tcolour: blue\n\tqueue:").rstrip()) == expected


def test_a_truncated_dump_is_refused_wherever_it_is_cut() -> None:
    ends = [match.end() for match in re.finditer(b"\n", TEXT)][:-1]
    for size in [*ends, *range(20, len(TEXT) - 1, 97), len(TEXT) - 2]:
        fails(dump(TEXT[:size]), "truncated")
    fails(dump(b""), "empty")


def test_a_corrupt_dump_is_refused_with_the_cause() -> None:
    for old, new, words in [
        (b"vtpu-coredump: 1", b"vtpu-coredump: 2", "later release"),
        (b"vtpu-coredump: 1", b"ELF", "not a vtpu dump"),
        (b"pc: 0x200400", b"pc: 0x2g", "line 13, 'pc'"),
        (b"pc: 0x200400", b"pc: 0x" + b"f" * 17, "expected a number"),
        (b"job: 1", b"job: -1", "expected a number"),
        (b"  pc: 0x200400\n", b"", "last-fault has no 'pc'"),
        (b"chip: 0\n", b"chip: 0\nchip: 1\n", "twice"),
        (b"registers: 0x0 ", b"registers: ", "each register"),
        (b"registers: ", b"registers: 0x0 ", "no more numbers"),
        (b"code: 1", b"code: ", "hexadecimal"),
        (b"code: ", b"code: " + b"00" * 256, "no more code"),
        (b"core-1", b"core-99", "out of place"),
        (b"resets: 0", b"resets 0", "line 5"),
        (b"beat", b"be\0t", "zero"),
        (b"reason: fault", b"reason: " + b"x" * 99, "short word"),
        (b"end: vtpu-coredump\n", b"end: vtpu-coredump\n" + TEXT, "after its end"),
    ]:
        assert old in TEXT
        fails(dump(TEXT.replace(old, new, 1)), words)
    fails(vtpu("dump", "/dev/zero"), "limit")
    fails(vtpu("dump", FAULT, "--discard"), "not for a file", status=2)


def test_its_words_stay_text() -> None:
    text = TEXT.replace(b"reason: fault", b'reason: \x1b"\xff')
    assert '\\x1b"\\xff' in succeeds(dump(text))
    assert decode(text)["reason"] == '\x1b"\ufffd'


if __name__ == "__main__":
    main(globals())
