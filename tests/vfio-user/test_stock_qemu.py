#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""A guest on a stock QEMU, while the machine is paused and while each of its processes dies."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from command import EXAMPLES, PATIENCE, PROGRAMS, main, wait_until
from servers import ROOT, hbm_in_use, maps_guest_memory, serving

STOCK_QEMU = ROOT / "build/lib/vtpu/stock-qemu/qemu-system-x86_64"
ENDLESS = f"vtpu run {PROGRAMS}/endless.mlir -o /tmp/out"
MATMUL = f"vtpu run {EXAMPLES}/matmul.mlir {EXAMPLES}/a.npy {EXAMPLES}/b.npy -o /tmp/product"


class Monitor:
    def __init__(self) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        wait_until(lambda: self.socket.connect_ex("qmp") == 0)
        self.messages = map(json.loads, self.socket.makefile())
        self.ask("qmp_capabilities")

    def ask(self, command: str, **arguments: Any) -> Any:
        self.socket.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        reply = next(message for message in self.messages if "QMP" not in message)
        while "event" in reply:
            reply = next(self.messages)
        assert "return" in reply, reply
        return reply["return"]


class Guest:
    """A shell in a guest, with the processes that vtpu-vm has started for it."""

    def __init__(self, vm: subprocess.Popen[bytes]) -> None:
        self.vm = vm
        assert self.run("true") == 0
        children = Path(f"/proc/{vm.pid}/task/{vm.pid}/children").read_text()
        self.server, self.qemu = map(int, children.split())
        words = Path(f"/proc/{self.server}/cmdline").read_text().split("\0")
        self.sockets = [Path(word) for word in words[1:] if word.startswith("/")]
        assert self.sockets and all(path.is_socket() for path in self.sockets)

    def run(self, line: str) -> int:
        self.vm.stdin.write(f"{{ {line}\n}} >&2 </dev/null; echo $?\n".encode())
        return int(self.vm.stdout.readline())

    def start_endless_job(self) -> None:
        assert self.run(f"{ENDLESS} & job=$!") == 0
        self.await_running_cores()

    def core_time(self) -> int:
        threads = Path(f"/proc/{self.server}/task").iterdir()
        cores = [thread for thread in threads if thread.name != str(self.server)]
        fields = [(core / "stat").read_text().rpartition(")")[2].split() for core in cores]
        return sum(int(field[11]) + int(field[12]) for field in fields)

    def await_running_cores(self) -> None:
        before = self.core_time()
        wait_until(lambda: self.core_time() > before + 20)

    def cores_rest(self) -> bool:
        before = self.core_time()
        time.sleep(1)
        return self.core_time() == before

    def finish(self) -> tuple[int, str]:
        errors = self.vm.communicate(timeout=PATIENCE)[1].decode()
        assert self.has_left_nothing(), errors
        return self.vm.returncode, errors

    def has_left_nothing(self) -> bool:
        running = any(map(is_running, (self.server, self.qemu)))
        return not running and not any(path.exists() for path in self.sockets)


def is_running(pid: int) -> bool:
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


@contextmanager
def booted(*options: str) -> Iterator[Guest]:
    command = ["vtpu-vm", "--vfio-user", "--qmp=qmp", "--memory=512M", *options, "--", "sh", "-s"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as vm:
        try:
            yield Guest(vm)
        except Exception:
            vm.terminate()
            print(vm.stderr.read().decode()[-4000:])
            raise
        finally:
            vm.kill()


def test_a_pause_parks_the_cores_and_closes_nobody() -> None:
    with booted() as guest:
        monitor = Monitor()
        guest.start_endless_job()
        monitor.ask("stop")
        wait_until(guest.cores_rest)
        time.sleep(4)  # A context closes after three seconds without its host's beat.
        monitor.ask("cont")
        guest.await_running_cores()
        assert guest.run("sleep 1; kill -KILL $job; wait $job") == 128 + signal.SIGKILL
        assert guest.run("grep -x 0 /sys/class/accel/accel0/device/resets") == 0
        assert guest.finish()[0] == 0


def test_the_guest_outlives_its_server() -> None:
    with booted("--chips=2") as guest:
        guest.start_endless_job()
        # The hardest moment is when QEMU has sent a request that the server has not read.
        os.kill(guest.server, signal.SIGSTOP)
        time.sleep(1)
        os.kill(guest.server, signal.SIGKILL)
        assert guest.run("wait $job") == 1
        assert guest.run(f"VTPU_BACKEND=kernel {MATMUL}") == 1
        assert guest.run("rmmod vtpu") == 0
        status, errors = guest.finish()
        assert status == 0 and "server ended before the guest did (Killed)" in errors, errors


def test_the_server_frees_everything_when_qemu_dies() -> None:
    with booted() as guest:
        guest.start_endless_job()
        assert hbm_in_use(guest.server) and maps_guest_memory(guest.server)
        # Otherwise vtpu-vm would end the server at once.
        guest.vm.send_signal(signal.SIGSTOP)
        os.kill(guest.qemu, signal.SIGKILL)
        wait_until(lambda: not hbm_in_use(guest.server) and not maps_guest_memory(guest.server))
        assert guest.cores_rest()
        # It wakes to the end of its input as well, which it has nobody to pass on to.
        guest.vm.stdin.close()
        guest.vm.stdin = None
        guest.vm.send_signal(signal.SIGCONT)
        assert guest.finish()[0] == 125


def test_a_chip_behind_an_iommu_is_reset_and_nothing_outlives_vtpu_vm() -> None:
    with booted("--iommu", "--hbm=6M") as guest:
        guest.start_endless_job()
        device = "/sys/class/accel/accel0/device"
        assert guest.run(f"echo flr >{device}/reset_method && echo 1 >{device}/reset") == 0
        assert guest.run("wait $job") == 1
        assert guest.run(f"VTPU_BACKEND=kernel {MATMUL}") == 0

        guest.vm.kill()
        wait_until(guest.has_left_nothing)


def test_the_manuals_arguments_give_a_machine_its_chips() -> None:
    section = (ROOT / "docs/setup.md").read_text().partition("### A VM of your own")[2]
    block = re.search(r"```sh\nvtpu-server (.*) &\nqemu-system-x86_64 ([^`]*)```", section)
    rest = "-nodefaults -display none -qmp unix:qmp,server=on,wait=off"
    with serving(*block[1].split()):
        for _ in range(2):
            line = f"exec '{STOCK_QEMU}' {block[2].replace('...', rest)}"
            with subprocess.Popen(line, shell=True) as qemu:
                try:
                    devices = Monitor().ask("query-pci")[0]["devices"]
                    assert [device["id"]["device"] for device in devices].count(0x7470) == 2
                finally:
                    qemu.kill()


main(globals())
