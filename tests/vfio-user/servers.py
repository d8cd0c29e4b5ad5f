# SPDX-License-Identifier: MIT
"""Starting a vtpu-server, and seeing from outside what it holds."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SERVER = ROOT / "build/bin/vtpu-server"


@contextmanager
def serving(*arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        [SERVER, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, umask=0
    ) as server:
        try:
            assert server.stdout.readline().startswith(b"serving "), server.stderr.read()
            yield server
        finally:
            server.kill()


def hbm_files(pid: int) -> list[Path]:
    found = []
    for file in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found += [file] if "vtpu-hbm" in os.readlink(file) else []
    assert found
    return found


def hbm_in_use(pid: int) -> int:
    return sum(file.stat().st_blocks * 512 for file in hbm_files(pid))


def maps_guest_memory(pid: int) -> bool:
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return any("memfd:" in line and "vtpu-hbm" not in line for line in lines)
