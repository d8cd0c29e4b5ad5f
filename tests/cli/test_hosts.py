#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""`vtpu exec --hosts` as a launcher, with shell scripts for hosts."""

import contextlib
import fcntl
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import termios
from pathlib import Path
from typing import IO

import command
from command import PATIENCE, fails, finish, main, succeeds, vtpu, wait_until

SECRET = "a secret of some length"
PLACE = "echo $VTPU_HOST_INDEX/$VTPU_HOSTS $VTPU_COORDINATOR"
SLURM = {"SLURM_JOB_ID": "4097", "SLURM_STEP_ID": "0", "SLURM_NTASKS": "4", "SLURM_PROCID": "2"}
# Each leaves its id in a file, and one has left its host's session.
FAMILY = """
    for how in env setsid; do $how sh -c 'trap "" TERM; echo $$ >>ids; exec sleep 1000' & done
    echo $$ >>ids
    until [ $(wc -l <ids) = 6 ]; do sleep 0.01; done
"""
COUNTER = """
import signal, sys
signals = {signal.SIGINT, signal.SIGUSR1, signal.SIGHUP, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
print("ready")
while (number := signal.sigwait(signals)) != signal.SIGTERM:
    print("got", signal.Signals(number).name)
"""


def install() -> str:
    """`exec` looks for the plugin and the package beside itself. No host here loads them."""
    if not Path("prefix").exists():
        Path("prefix/bin").mkdir(parents=True)
        Path("prefix", os.environ["VTPU_PRIVATE_DIRECTORY"], "python").mkdir(parents=True)
        Path("prefix", os.environ["VTPU_PLUGIN_DIRECTORY"], "libvtpu_pjrt.so").touch()
        shutil.copy(os.environ["VTPU_COMMAND"], "prefix/bin/vtpu")
        Path("temporary").mkdir()
    os.environ["TMPDIR"] = os.path.abspath("temporary")
    command.VTPU = os.path.abspath("prefix/bin/vtpu")
    return command.VTPU


def start(script: str, options: str = "--hosts 2", **variables: str) -> subprocess.Popen[bytes]:
    install()
    return command.start("exec", *options.split(), "sh", "-c", script, **variables)


def run(script: str, options: str = "--hosts 2", **variables: str) -> command.Result:
    return finish(start(script, options, **variables))


def lines(script: str, options: str = "--hosts 2", **variables: str) -> list[str]:
    return sorted(succeeds(run(script, options, **variables)).splitlines())


def read_until(stream: IO[bytes] | None, text: bytes, count: int = 1) -> bytes:
    assert stream
    seen = b""
    while seen.count(text) < count:
        assert select.select([stream], [], [], PATIENCE)[0], seen
        assert (more := os.read(stream.fileno(), 4096)), seen
        seen += more
    return seen


def survivors() -> list[str]:
    return [name for name in Path("ids").read_text().split() if Path("/proc", name).exists()]


def state_of(process: int | str) -> str:
    return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0]


def test_the_options_and_the_slice_decide_the_hosts() -> None:
    script = "echo $VTPU_HOST_INDEX $TPU_WORKER_ID $VTPU_HOSTS $VTPU_CHIPS"
    assert lines(script, "--chips 8 --hosts 2") == ["[host 0] 0 0 2 8", "[host 1] 1 1 2 8"]
    assert lines(script, "--hosts 3", VTPU_CHIPS="")[2] == "[host 2] 2 2 3 3"
    for options, hosts in {
        "--tpu v5e-16": 4,
        "--tpu v5e-16 --hosts 2": 2,
        "--tpu v5e-16 --chips 8": 1,
        "--tpu v6e-8": 1,
        "--tpu v4-16": 2,
        "--tpu v5p-128": 16,
    }.items():
        assert len(lines("echo", options, VTPU_CHIPS="")) == hosts, options
    alone = start("echo $$", "--tpu v5e-16 --hosts 1", VTPU_CHIPS="")
    assert succeeds(finish(alone)) == f"{alone.pid}\n"


def test_a_job_that_cannot_be_is_refused_before_it_starts() -> None:
    apart = "--hosts 2 --host-index 1 --coordinator 127.0.0.1"
    Path("short").write_text("short\n")
    for options, variables, words in [
        ("--chips 8 --hosts 3", {}, "8 chips cannot be shared equally by 3 hosts"),
        ("--host-index 1", {}, "need --hosts"),
        ("--hosts 2 --host-index 2", {}, "there is no host 2 among 2"),
        ("--hosts 2 --host-index 1", {"VTPU_SECRET": SECRET}, "needs --coordinator"),
        (apart, {}, "need the same secret"),
        (apart, {"VTPU_SECRET_FILE": "absent"}, "absent: No such file"),
        (apart, {"VTPU_SECRET_FILE": "short"}, "too short"),
        (apart, {"VTPU_SECRET_FILE": "short", "VTPU_SECRET": SECRET}, "both set"),
        ("--hosts 2", {**SLURM, "SLURM_STEP_NODELIST": "a"}, "Slurm started 4 tasks"),
    ]:
        fails(run("mkdir out", options, **variables), words)
    fails(vtpu("exec", "--hosts", "2", "absent"), "[host 1] vtpu: cannot run absent")


def test_one_host_takes_its_place_from_options_or_a_scheduler() -> None:
    Path("secret").write_text(f"{SECRET}\n")
    by_hand = "--hosts 2 --host-index 1 --coordinator [::1]:9"
    assert lines(PLACE, by_hand, VTPU_SECRET_FILE="secret") == ["[host 1] 1/2 [::1]:9"]
    for nodes, first in {"a,b": "a", "n[07-09,12],b": "n07", "r[1,2]n[3-4].x": "r1n3.x"}.items():
        said = lines(PLACE, "--hosts 4", VTPU_SECRET=SECRET, SLURM_STEP_NODELIST=nodes, **SLURM)
        assert said == [f"[host 2] 2/4 {first}:61441"]
    pod = {"JOB_COMPLETION_INDEX": "1", "VTPU_SECRET": SECRET}
    assert lines(PLACE, "--hosts 2 --coordinator job-0.job", **pod) == ["[host 1] 1/2 job-0.job"]
    # A batch script, or a pod with no coordinator, has all the hosts.
    assert len(lines(PLACE, **SLURM)) == len(lines(PLACE, **pod)) == 2


def test_jobs_share_no_port_secret_or_folder() -> None:
    script = "echo $VTPU_COORDINATOR $VTPU_SECRET $(stat -c %a:%n $VTPU_STORE); cat"
    jobs = [start(script, VTPU_SECRET=SECRET) for _ in range(2)]
    told = [read_until(job.stdout, b"\n", 2).decode().split() for job in jobs]
    assert all(words[2:5] == words[7:10] for words in told)
    assert len({SECRET, *told[0][2:5], *told[1][2:5]}) == 7
    address, secret, folder = told[0][2:5]
    assert address.startswith("127.0.0.1:") and len(secret) == 64 and folder.startswith("700:")
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            assert secret.encode() not in path.read_bytes()
    assert [succeeds(finish(job)) for job in jobs] == ["", ""] and not os.listdir("temporary")


def test_a_killed_host_leaves_no_shared_memory() -> None:
    script = 'touch "${UCX_POSIX_DIR:?}/half-made" && echo $UCX_POSIX_DIR; kill -9 $$'
    for options in "--hosts 2", "--hosts 2 --host-index 1 --coordinator [::1]":
        folder = Path(run(script, options, VTPU_SECRET=SECRET).stdout.split()[-1].decode())
        assert folder.parent == Path("/dev/shm") and not folder.exists()


def test_lines_stay_whole_and_streams_apart() -> None:
    script = r"""
        printf "half of $VTPU_HOST_INDEX"; touch $VTPU_HOST_INDEX
        until [ -e 0 ] && [ -e 1 ]; do sleep 0.01; done
        printf ', and the rest\n\0\377\n\nDOS\r\n'
        head -c 3000000 /dev/zero | tr '\0' $VTPU_HOST_INDEX; echo; seq 20000
        echo error >&2; printf 'no newline'
    """
    result = run(script)
    assert result.returncode == 0
    assert sorted(result.stderr.splitlines()) == [b"[host 0] error", b"[host 1] error"]
    said = result.stdout.split(b"\n")
    assert said.pop() == b"" and len(said) == 2 * 20006
    for host in b"0", b"1":
        own = [line[9:] for line in said if line.startswith(b"[host %b] " % host)]
        opening = [b"half of %b, and the rest" % host, b"\0\xff", b"", b"DOS\r", host * 3000000]
        assert own == [*opening, *(b"%d" % (i + 1) for i in range(20000)), b"no newline"]


def test_progress_shows_before_its_line_ends() -> None:
    job = start(r"[ $VTPU_HOST_INDEX = 0 ] || { printf '1%%\r2%%\r3%%'; cat; }")
    assert read_until(job.stdout, b"2%\r") == b"[host 1] 1%\r[host 1] 2%\r"
    assert succeeds(finish(job)) == "[host 1] 3%\n"


def test_output_that_cannot_be_written_ends_or_fails_the_job() -> None:
    job = start("exec yes")
    assert job.stdout and read_until(job.stdout, b"y\n")
    job.stdout.close()
    assert job.wait(PATIENCE) == 128 + signal.SIGPIPE
    with open("/dev/full", "wb") as full:
        arguments = [install(), "exec", "--hosts", "2", "echo"]
        result = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, check=False)
    assert result.returncode and b"No space left" in result.stderr


def test_every_host_gets_the_input_though_one_never_reads() -> None:
    script = """
        if [ $VTPU_HOST_INDEX = 1 ]; then until [ -e 0 ] && [ -e 2 ]; do sleep 0.01; done
        else cat >part$VTPU_HOST_INDEX; mv part$VTPU_HOST_INDEX $VTPU_HOST_INDEX; fi
    """
    given = os.urandom(1 << 20)
    succeeds(finish(start(script, "--chips 3 --hosts 3"), given))
    assert Path("0").read_bytes() == Path("2").read_bytes() == given


def test_each_signal_reaches_each_host_once_from_a_terminal_too() -> None:
    ours, theirs = pty.openpty()
    job = subprocess.Popen(
        [install(), "exec", "--hosts", "2", sys.executable, "-c", COUNTER],
        stdin=theirs,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    seen = read_until(job.stdout, b"ready", 2)
    os.write(ours, b"\x03")
    seen += read_until(job.stdout, b"SIGINT", 2)
    os.killpg(job.pid, signal.SIGUSR1)
    seen += read_until(job.stdout, b"SIGUSR1", 2)
    job.send_signal(signal.SIGHUP)
    job.terminate()
    seen += succeeds(finish(job)).encode()
    words = "got SIGHUP", "got SIGINT", "got SIGUSR1", "ready"
    assert sorted(seen.decode().splitlines()) == [f"[host {i}] {w}" for i in "01" for w in words]


def test_a_terminal_shows_a_prompt_and_answers_the_first_host() -> None:
    ours, theirs = pty.openpty()
    script = "[ $VTPU_HOST_INDEX = 1 ] && exec cat; printf 'name? '; read name; echo hello $name"
    arguments = [install(), "exec", "--hosts", "2", "sh", "-c", script]
    with subprocess.Popen(arguments, stdin=theirs, stdout=theirs), open(ours, "rb", 0) as screen:
        assert read_until(screen, b"? ") == b"[host 0] name? "
        os.write(ours, b"Ada\n")
        assert read_until(screen, b"hello Ada\r\n") == b"Ada\r\nhello Ada\r\n"


def test_a_stop_holds_all_and_an_interrupt_is_the_cause_of_the_end() -> None:
    job = start("echo $$ >>ids; echo ready; exec sleep 1000")
    read_until(job.stdout, b"ready", 2)
    job.send_signal(signal.SIGTSTP)
    wait_until(lambda: {state_of(each) for each in [job.pid, *survivors()]} == {"T"})
    job.send_signal(signal.SIGCONT)
    job.send_signal(signal.SIGINT)
    assert finish(job).returncode == -signal.SIGINT and not survivors()


def test_the_others_get_time_after_a_failure() -> None:
    job = start("[ $VTPU_HOST_INDEX = 1 ] && exit 7; cat; echo saved; exit 9")
    said = read_until(job.stderr, b"\n")
    assert said == b"vtpu: host 1 exited with status 7; the others have 30 s to end\n"
    result = finish(job)
    assert (result.returncode, result.stdout) == (7, b"[host 0] saved\n")


def test_no_process_outlives_the_command() -> None:
    endings = {
        "success": ("exit", 0),
        "failure": ("[ $VTPU_HOST_INDEX = 1 ] && kill -9 $$; trap '' TERM; sleep 1000", 128 + 9),
        "terminated": ("trap '' TERM; echo ready; sleep 1000", 128 + 9),
        "killed": ("echo ready; sleep 1000", -9),
        "keeper": ("[ $VTPU_HOST_INDEX = 1 ] && kill -9 $PPID; sleep 1000", 1),
    }
    jobs = {}
    for name, (script, _) in endings.items():
        Path(name).mkdir()
        jobs[name] = start(f"cd {name}; {FAMILY} {script}", "--hosts 2 --grace 1")
    for name, number in {"terminated": signal.SIGTERM, "killed": signal.SIGKILL}.items():
        read_until(jobs[name].stdout, b"ready", 2)
        jobs[name].send_signal(number)
    for name, (_, status) in endings.items():
        assert finish(jobs[name]).returncode == status, name
        with contextlib.chdir(name):
            if name == "killed":
                wait_until(lambda: not survivors())
            assert not survivors(), name
    wait_until(lambda: not os.listdir("temporary"))


def test_one_trace_has_every_host() -> None:
    succeeds(run(f"{install()} run {command.PROGRAMS}/answer.mlir", "--hosts 2 --trace t.json"))
    assert all(f'"host {host}: vtpu"' in Path("t.json").read_text() for host in "01")


if __name__ == "__main__":
    tempfile.gettempdir()  # It is remembered, and the tests then set TMPDIR for the hosts.
    for variable in [name for name in os.environ if name.startswith(("SLURM_", "JOB_COMPL"))]:
        del os.environ[variable]
    for inherited in signal.SIGINT, signal.SIGHUP, signal.SIGTSTP:
        signal.signal(inherited, signal.SIG_DFL)
    main(globals())
