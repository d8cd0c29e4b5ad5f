#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""--trace and VTPU_TRACE, in a pod of four chips."""

import json
import os
import shlex
import signal
import subprocess
import time
from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from command import EXAMPLES, PROGRAMS, VTPU, fails, finish, main, start, succeeds, vtpu, wait_until

ANSWER = PROGRAMS / "answer.mlir"
LAYERS = EXAMPLES / "layers.mlir"
RUN = shlex.join([VTPU, "run", str(ANSWER)])
Event = dict[str, Any]


def load(path: str = "t.json") -> list[Event]:
    """The events, with their tracks' names. It checks that each track's slices nest."""
    events: list[Event] = json.loads(Path(path).read_bytes().decode(), parse_float=Decimal)
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events[1:] if e["ph"] == "M"}
    events = [e for e in events if e["ph"] != "M"]
    events.sort(key=lambda e: (e["ts"], -e.get("dur", 0)))
    stacks: dict[tuple[int, int], list[Event]] = defaultdict(list)
    for event in events:
        event["process"] = names[event["pid"], 0]
        event["thread"] = names.get((event["pid"], event["tid"]))
        event["end"] = event["ts"] + event.get("dur", 0)
        stack = stacks[event["pid"], event["tid"]]
        while stack and stack[-1]["end"] <= event["ts"] and stack[-1]["end"] < event["end"]:
            stack.pop()
        assert not stack or event["end"] <= stack[-1]["end"], (stack[-1], event)
        event["within"] = [outer["name"] for outer in stack]
        stack.append(event)
    return events


def having(events: list[Event], **wanted: str) -> list[Event]:
    return [e for e in events if all(e[key] == value for key, value in wanted.items())]


def now() -> Decimal:
    return Decimal(time.monotonic_ns()) / 1000


def counting_loop(turns: int) -> bytes:
    """Adds 1 to a vector in each turn. It is too long to become scalars, which have no steps."""
    return f"""func.func @main() -> tensor<80xi32> {{
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %turns = stablehlo.constant dense<{turns}> : tensor<i32>
      %ones = stablehlo.constant dense<1> : tensor<80xi32>
      %end:2 = stablehlo.while(%i = %zero, %v = %ones) : tensor<i32>, tensor<80xi32>
      cond {{
        %go = stablehlo.compare LT, %i, %turns : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %go : tensor<i1>
      }} do {{
        %next = stablehlo.add %i, %one : tensor<i32>
        %w = stablehlo.add %v, %ones : tensor<80xi32>
        stablehlo.return %next, %w : tensor<i32>, tensor<80xi32>
      }}
      return %end#1 : tensor<80xi32>
    }}""".encode()


def test_a_run_shows_its_compile_transfers_launches_and_steps() -> None:
    x = np.linspace(-1, 1, 256 * 256, dtype=np.float32).reshape(256, 256)
    np.save("x.npy", x)
    np.save("thin.npy", x[:3, :5])
    inputs = ["x.npy", "x.npy", "thin.npy"]
    before = now()
    succeeds(vtpu("run", LAYERS, *inputs, "-o", "traced", "--repeat", "2", "--trace", "t.json"))
    after = now()
    succeeds(vtpu("run", LAYERS, *inputs, "-o", "plain"))
    assert Path("traced/0.npy").read_bytes() == Path("plain/0.npy").read_bytes()

    events = load()
    assert all(before < e["ts"] and e["end"] < after for e in events)
    assert having(events, cat="pass", name="codegen")[0]["within"] == ["layers"]
    launches = having(events, cat="launch", process="chip 0", thread="compute, core 0")
    assert [e["args"]["launch_id"] for e in launches] == [0, 1]
    uploads = having(events, cat="transfer", name="upload", thread="uploads, core 0")
    assert [e["args"]["bytes"] for e in uploads[:2]] == [x.nbytes] * 2
    assert max(e["end"] for e in uploads) <= launches[0]["end"]
    download = having(events, cat="transfer", name="download")[0]
    assert download["args"]["bytes"] == x.nbytes and download["ts"] >= launches[1]["end"]
    asked = {e["bind_id"]: e for e in having(events, cat="enqueue")}
    assert all(asked[e["bind_id"]]["ts"] <= e["ts"] for e in launches + uploads)

    for core in ("compute, core 0", "compute, core 1"):
        products = [e for e in having(events, thread=core) if "dot_general" in e["name"]]
        assert len(products) == 2 * 3, products
        assert products[0]["within"] == ["layers", "loop: while"]
        assert having(events, thread=core, name="wait for cores")
    small = having(events, name="map: multiply, negate")
    assert [(e["thread"], e["args"]["line"]) for e in small] == [("compute, core 0", 20)] * 2
    assert any(e.get("args", {}).get("source") == "model.py:12" for e in events)


def test_the_chips_of_a_collective_are_on_one_clock() -> None:
    text = (EXAMPLES / "stuck.mlir").read_text().replace("%late, %one", "%one, %zero")
    text = text.replace("%me =", "%zero = stablehlo.constant dense<0> : tensor<ui32>\n%me =")
    assert "u32[] 4" in succeeds(vtpu("run", "-", "--trace", "t.json", given=text.encode()))
    events = load()
    sums = [having(events, cat="collective", process=f"chip {chip}") for chip in range(4)]
    assert {e["name"] for chip in sums for e in chip} == {"exchange: all_reduce"}
    assert having(events, name="wait for peer")[0]["within"][-1] == "exchange: all_reduce"
    # No chip can have the sum before every chip has begun.
    assert max(chip[0]["ts"] for chip in sums) <= min(chip[-1]["end"] for chip in sums)


def test_a_cancelled_launch_shows_where_each_chip_was() -> None:
    fails(vtpu("run", EXAMPLES / "stuck.mlir", "--timeout", "2", "--trace", "t.json"), "timed out")
    events = load()
    for chip, place in [(0, "wait for peer"), (3, "loop: while")]:
        track = having(events, process=f"chip {chip}", thread="compute, core 0")
        assert "cancelled" in track[0]["args"]["error"]
        assert (track[-1]["name"], track[-1]["end"]) == (place, track[0]["end"])


def test_the_file_is_whole_however_the_process_ends() -> None:
    endless = PROGRAMS / "endless.mlir"
    for request in (signal.SIGINT, signal.SIGKILL):
        process = start("run", endless, "--trace", "t.json")
        wait_until(lambda: Path("t.json").exists() and b'"transfer"' in Path("t.json").read_bytes())
        if request == signal.SIGKILL:
            time.sleep(0.5)  # for it to finish writing
        process.send_signal(request)
        finish(process)
        assert having(load(), cat="compile", name="parse")
        Path("t.json").unlink()

    result = vtpu(
        "run", endless, "--timeout", "1", VTPU_TRACE="t.json", VTPU_CANCEL_POLICY="terminate"
    )
    fails(result, status=42)
    assert having(load(), cat="transfer", name="upload")

    fails(vtpu("run", "-", "--trace", "t.json", given=b"func.func @main("), "expected")
    (parse,) = load()
    assert "expected" in parse["args"]["error"]


def installed_exec_gathers_all_its_processes_in_one_file() -> None:
    """`exec` needs the plugin beside it, as the command on a guest's PATH has."""
    Path("elsewhere").mkdir()
    script = f"{RUN} && cd elsewhere && {{ {RUN} & {RUN} && wait $!; }}"
    succeeds(vtpu("run", ANSWER, "--trace", "t.json"))
    command = ["vtpu", "exec", "--trace", "t.json", "sh", "-c", script]
    succeeds(subprocess.run(command, capture_output=True, check=False))
    assert len({e["pid"] for e in having(load(), cat="launch")}) == 3


def test_a_process_joins_a_trace_in_use_and_drops_a_torn_line() -> None:
    waiting = start("run", "-", "--trace", "t.json")
    wait_until(lambda: Path("t.json").exists() and b"process_name" in Path("t.json").read_bytes())
    succeeds(vtpu("run", ANSWER, VTPU_TRACE="t.json"))
    os.truncate("t.json", Path("t.json").stat().st_size - 20)
    succeeds(finish(waiting, ANSWER.read_bytes()))
    assert len({e["pid"] for e in having(load(), cat="launch")}) == 2


def test_a_saved_executable_keeps_its_names_and_they_stay_text() -> None:
    name = rb"a\22}\5C\0A\FF\C3\A9\ED\A0\80"
    text = ANSWER.read_bytes().replace(
        b"-> tensor<i32>\n", b'-> tensor<i32> loc("%b":7:1)\n' % name
    )
    text = b'module @"%b" { %b }' % (name, text)
    succeeds(vtpu("compile", "-", "-o", "p.vtpu", given=text))
    succeeds(vtpu("run", "p.vtpu", "--trace", "t.json"))
    events, expected = load(), 'a"}\\\n\ufffd\u00e9\ufffd\ufffd\ufffd'
    assert having(events, cat="launch")[0]["name"] == expected
    assert having(events, cat="step")[-1]["args"]["source"] == expected + ":7"


def test_every_turn_of_a_loop_is_there_until_the_log_is_full() -> None:
    result = vtpu("run", "-", "--trace", "t.json", given=counting_loop(1000))
    assert "1001 1001" in succeeds(result) and result.stderr == b""
    assert len(having(load(), name="map: add")) == 1000

    result = vtpu("run", "-", "--trace", "t.json", given=counting_loop(100000))
    assert "100001 100001" in succeeds(result) and b"the trace lacks some events" in result.stderr
    events = load()
    (dropped,), (launch,) = having(events, name="events dropped"), having(events, cat="launch")
    assert having(events, name="map: add")[-1]["end"] <= dropped["ts"] < launch["end"]


def test_the_file_keeps_to_its_limit() -> None:
    arguments = ["run", "-", "--repeat", "20", "--trace", "t.json"]
    result = vtpu(*arguments, given=counting_loop(1000), VTPU_TRACE_MIB="1")
    assert succeeds(result) and b"VTPU_TRACE_MIB" in result.stderr
    assert abs(Path("t.json").stat().st_size - 2**20) < 1000
    assert "limit" in having(load(), name="events dropped")[0]["args"]["reason"]
    fails(vtpu("run", ANSWER, "--trace", "t.json", VTPU_TRACE_MIB="1G"), "VTPU_TRACE_MIB")


def test_only_a_trace_is_ever_replaced() -> None:
    Path("model.mlir").write_text("precious")
    fails(vtpu("run", ANSWER, "--trace", "model.mlir"), "model.mlir", "other than an earlier trace")
    assert Path("model.mlir").read_text() == "precious"
    fails(vtpu("run", ANSWER, VTPU_TRACE="missing/t.json"), "missing/t.json", "No such file")
    os.mkfifo("pipe")
    fails(vtpu("run", ANSWER, "--trace", "pipe"), "not a regular file")
    fails(vtpu("run", ANSWER, "--trace", ""), "--trace", status=2)


if __name__ == "__main__":
    main(globals())
