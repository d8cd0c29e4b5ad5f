# SPDX-License-Identifier: MIT
"""Kills, stalls, cuts off and cancels a job's hosts at random: python chaos.py SECONDS [SEED]

Each job has two or four hosts on loopback, or two on machines of their own. It fails on a result
that differs from one host's, a failure that nothing explains, one that comes late or does not name
the host, a hang, or a process or shared memory that outlives its job. The seed fixes the faults,
but not where they land in the job.
"""

import collections
import contextlib
import os
import queue
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import machines

HERE = Path(__file__).resolve().parent
VTPU = HERE.parents[1] / "build/bin/vtpu"
FAILS_WITHIN = 10
HANG = 90


class Job:
    """A running chaos_job.py, and what its hosts have said."""

    def __init__(self, count, pair, folder, expected):
        self.count, self.pair, self.folder, self.expected = count, pair, folder, expected
        self.lines, self.log = queue.Queue(), collections.deque(maxlen=300)
        self.pids, self.failures = {}, {}
        self.results = collections.Counter()
        for host in range(count):
            os.mkfifo(folder / str(host))
        command = [VTPU, "exec", "--chips", "4", "--hosts", str(count)]
        command += ["--", sys.executable, "-B", HERE / "chaos_job.py", folder]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        options["env"] = os.environ | {"CHAOS_JOB": str(folder), "VTPU_BACKEND": "sim"}
        if pair:
            self.launchers = [pair.start(host, command, **options) for host in range(count)]
        else:
            self.launchers = [subprocess.Popen(command, **options)]
        for launcher in self.launchers:
            threading.Thread(target=self.listen, args=(launcher.stdout,), daemon=True).start()

    def listen(self, output):
        for line in output:
            self.lines.put(line)

    def hear(self, line):
        said = re.search(r"@(\d+) (pid|result|failed) (.*)", line)
        if not said or said[2] != "result":
            self.log.append(line)
        if not said:
            return
        host, kind, text = int(said[1]), said[2], said[3]
        if kind == "pid":
            self.pids[host] = int(text)
        elif kind == "failed":
            self.failures[host] = text
        else:
            self.expected = self.expected or text
            assert text == self.expected, f"host {host} has a wrong result"
            self.results[host] += 1

    def wait_until(self, condition, what, seconds=HANG):
        start = time.monotonic()
        while not condition():
            assert time.monotonic() - start < seconds, f"{seconds} s were not enough for {what}"
            with contextlib.suppress(queue.Empty):
                self.hear(self.lines.get(timeout=0.05))
        return time.monotonic() - start

    def wait_for_results(self):
        """Returns False if a host fails first."""
        self.wait_until(self.lines.empty, "the output")
        before = self.results.copy()

        def have_come():
            return all(self.results[host] > before[host] + 1 for host in range(self.count))

        self.wait_until(lambda: self.failures or have_come(), "new results")
        return not self.failures

    def wait_for_failures(self, hosts, pattern):
        seconds = self.wait_until(lambda: set(hosts) <= set(self.failures), "errors", FAILS_WITHIN)
        for host in hosts:
            assert re.search(pattern, self.failures[host]), f"host {host} does not say {pattern}"
        return seconds

    def order(self, host, text):
        with open(os.open(self.folder / str(host), os.O_WRONLY | os.O_NONBLOCK), "w") as fifo:
            print(text, file=fifo)

    def recover(self):
        self.wait_until(lambda: len(self.failures) == self.count, "every host to fail")
        self.failures.clear()
        for host in range(self.count):
            self.order(host, "initialize")
        assert self.wait_for_results(), "the system failed again after it was initialised"

    def others(self, host):
        return [other for other in range(self.count) if other != host]

    def processes(self, *marks):
        """The job's processes that have these entries in their environments."""
        found, wanted = [], {mark.encode() for mark in (f"CHAOS_JOB={self.folder}", *marks)}
        for environment in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if wanted <= set(environment.read_bytes().split(b"\0")):
                    found.append(int(environment.parent.name))
        return found


# Each fault gives the seconds until the other hosts had failed, if they should.


def stall(job, host, rng):
    os.kill(job.pids[host], signal.SIGSTOP)
    time.sleep(rng.choices([rng.random(), FAILS_WITHIN + 3], [9, 1])[0])
    os.kill(job.pids[host], signal.SIGCONT)
    assert job.wait_for_results(), "a host that was only stopped failed the job"


def cancel(job, host, rng):
    job.order(host, "cancel")
    seconds = job.wait_for_failures(range(job.count), "CANCELLED|closed")
    job.recover()
    return seconds


def cut(job, host, rng):
    if job.pair:
        job.pair.set_wire(host, False)
    else:
        job.order(host, "cut-host")
    seconds = job.wait_for_failures(job.others(host), rf"host {host}\b")
    job.wait_for_failures([host], r"host \d")
    if job.pair:
        job.pair.set_wire(host, True)
    else:
        job.order(host, "mend-host")
    job.recover()
    return seconds


def brief_cut(job, host, rng):
    """The job may ride it out or fail, but must then recover."""
    job.pair.set_wire(host, False)
    time.sleep(3 * rng.random())
    job.pair.set_wire(host, True)
    if not job.wait_for_results():
        job.recover()


def await_survivors(job, host):
    seconds = job.wait_for_failures(job.others(host), rf"host {host}\b")
    for other in job.others(host):
        job.order(other, "leave")
    return seconds


def kill(job, host, rng):
    os.kill(job.pids[host], signal.SIGKILL)
    return await_survivors(job, host)


def kill_at_start(job, host, rng):
    """Most often while the hosts meet, which takes a small part of their start."""
    job.wait_until(lambda: job.processes(f"VTPU_HOST_INDEX={host}"), "the host to start")
    (pid,) = job.processes(f"VTPU_HOST_INDEX={host}")
    if rng.random() < 0.8:
        job.wait_until(lambda: len(job.pids) == job.count, "every host to import JAX")
    time.sleep(rng.random() ** 2 * job.count / 10)
    os.kill(pid, signal.SIGKILL)
    job.wait_until(lambda: set(job.others(host)) <= set(job.pids), "the others to import JAX")
    return await_survivors(job, host)


def kill_launchers(job, host, rng):
    for launcher in job.launchers:
        launcher.kill()


def shared_memory():
    return {path for name in ("ucx*", "vtpu-*") for path in Path("/dev/shm").glob(name)}


def run_job(count, is_apart, faults, expected, rng, seen):
    memory = shared_memory()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pair = stack.enter_context(machines.Machines()) if is_apart else None
        job, doing = Job(count, pair, folder, expected), "starting"
        try:
            if faults != [kill_at_start]:
                assert job.wait_for_results(), "the job failed by itself"
            for fault in faults:
                time.sleep(rng.random() / 2)
                host = rng.randrange(count)
                doing = f"{fault.__name__} of host {host}"
                seen[fault.__name__].append(fault(job, host, rng))
            job.wait_until(lambda: not job.processes(), "every process to end")
            assert all(launcher.wait() for launcher in job.launchers), "a failed job's status is 0"
            assert shared_memory() <= memory, "shared memory was left"
        except AssertionError as error:
            where = "machines" if is_apart else "hosts"
            sys.exit(f"{''.join(job.log)}chaos: on {count} {where}, {doing}: {error}")
        finally:
            for pid in job.processes():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
    seen["result"] += [None] * job.results.total()
    return job.expected


def main():
    end = time.monotonic() + int(sys.argv[1])
    rng = random.Random(int(sys.argv[2]) if len(sys.argv) > 2 else 1)
    layouts = [(2, False), (4, False)]
    if machines.can_be_made():
        layouts.append((2, True))
    else:
        print("skipping jobs on two machines: network namespaces need CAP_SYS_ADMIN")

    expected = run_job(1, False, [kill], None, rng, collections.defaultdict(list))
    seen = collections.defaultdict(list)
    while time.monotonic() < end:
        count, is_apart = rng.choice(layouts)
        faults = rng.choices([stall, cancel, cut, *[brief_cut] * is_apart], k=rng.randrange(8))
        faults += rng.choices([kill, kill_launchers], [4, 1])
        run_job(count, is_apart, faults, expected, rng, seen)
        # On several machines a host that ends before all have come is waited for, as it may return.
        run_job(rng.choice([2, 4]), False, [kill_at_start], expected, rng, seen)
    for name, times in sorted(seen.items()):
        slowest = max(filter(None, times), default=None)
        print(f"{len(times):6} {name}" + (f": errors within {slowest:.1f} s" if slowest else ""))


if __name__ == "__main__":
    main()
