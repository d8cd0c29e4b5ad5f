# SPDX-License-Identifier: MIT
"""JAX on several hosts, all on loopback. Each start takes seconds, so a job checks many things."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

VTPU = Path(__file__).resolve().parents[2] / "build/bin/vtpu"
SECRET = "a secret\nof two lines"
SUM = """
    import jax, numpy as np
    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "x"), jax.P("x"))
    x = jax.make_array_from_process_local_data(rows, np.full(8, jax.process_index() + 1))
    total = jax.jit(lambda x: x.sum())
    print("sum", total(x), "of", *(device.id for device in jax.local_devices()))
"""
JOIN = "import jax; jax.distributed.initialize({})"


def start(options, *arguments, **variables):
    return subprocess.Popen(
        [VTPU, "exec", *options.split(), "--", sys.executable, *arguments],
        env=os.environ | {"VTPU_CHIPS": ""} | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def start_script(options, *parts, **variables):
    return start(options, "-c", "\n".join(map(textwrap.dedent, parts)), **variables)


def finish(job, status=0):
    """Gives the job's lines of output, sorted, and its errors."""
    try:
        output, errors = job.communicate(timeout=600)
    finally:
        job.kill()
    assert job.returncode == status, output + errors
    return sorted(output.splitlines()), errors


def test_two_hosts_do_what_one_does(tmp_path):
    """A scheduler that has started the launcher as its only task changes nothing."""
    slurm = {f"SLURM_{name}": "0" for name in ("JOB_ID", "PROCID", "LOCALID")}
    slurm |= {"SLURM_NTASKS": "1", "SLURM_STEP_NODELIST": "localhost"}
    script = Path(__file__).with_name("on_hosts.py")
    lines, _ = finish(start("--chips 8 --hosts 2", script, tmp_path, **slurm))
    checks = script.read_text().count("@check\n")
    assert sum(" passed " in line for line in lines) == 2 * checks, lines
    assert [line for line in lines if "greatest" in line] == ["[host 0] greatest 8191.0"]


def test_the_others_outlive_the_coordinators_host_and_name_it():
    survive = """
        import time, vtpu
        from jax.experimental import multihost_utils
        try:
            multihost_utils.sync_global_devices("all have printed")
            if jax.process_index() == 2:
                vtpu.fault("kill-host", host=0)
            while True:
                total(x).block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            assert "UNAVAILABLE" in str(error) and "host 0" in str(error), error
        while not vtpu.status()["hosts"][0]["lost"]:  # The error may have come by another host.
            time.sleep(0.01)
        print("saved", sum(int(shard.data.sum()) for shard in x.addressable_shards))
        jax.distributed.shutdown()
    """
    job = start_script("--tpu v5e-16 --grace 500", JOIN.format(""), SUM, survive)
    lines, errors = finish(job, 128 + 9)
    chips = "0 1 4 5", "2 3 6 7", "8 9 12 13", "10 11 14 15"
    sums = [f"[host {host}] sum 80 of {chips[host]}" for host in range(4)]
    saved = [f"[host {host}] saved {8 * host + 8}" for host in (1, 2, 3)]
    assert lines == sorted(sums + saved), errors
    assert re.findall(r"^vtpu: host (\d)", errors, re.M) == ["0"], errors


def test_hosts_meet_without_jax_distributed_and_a_cut_is_named():
    """It also ends a loop that never looks at its results."""
    cut = """
        import vtpu
        assert not jax.distributed.is_initialized()
        if jax.process_index() == 1:
            vtpu.fault("cut-host", host=1)
        while jax.process_index() == 0:
            total(x)
        total(x).block_until_ready()
    """
    lines, errors = finish(start_script("--hosts 2 --grace 500", SUM, cut), 1)
    assert lines == ["[host 0] sum 24 of 0", "[host 1] sum 24 of 1"]
    assert re.search(r"\[host 0\] ValueError: UNAVAILABLE.*host 1", errors), errors
    assert re.search(r"\[host 1\] .*JaxRuntimeError: UNAVAILABLE.*host 0", errors), errors


def test_a_host_that_has_finished_and_exited_fails_no_kernel_that_still_runs():
    """Of a 3x3 torus only chips 1 and 2 use the link that is cut. So host 0 finishes and exits
    while the others wait in the kernel's closing barrier, for longer than a lost host is given."""
    script = """
        import threading, time, jax, numpy as np, vtpu
        from jax.experimental import pallas as pl
        from jax.experimental.pallas import tpu as pltpu

        def kernel(given, result, room):
            pl.semaphore_signal(room, device_id=(jax.lax.axis_index("x"),))
            pl.semaphore_wait(room, 1)
            result[...] = given[...]

        def mend_late():
            while not vtpu.status()["hosts"][0]["lost"]:
                time.sleep(0.05)
            time.sleep(4)
            vtpu.fault("mend-link", chip=1, argument="x+")

        ones, mesh = np.ones((8, 128), np.float32), jax.sharding.Mesh(jax.devices(), "x")
        call = pl.pallas_call(
            kernel,
            jax.ShapeDtypeStruct(ones.shape, ones.dtype),
            scratch_shapes=[pltpu.SemaphoreType.REGULAR],
            compiler_params=pltpu.CompilerParams(skip_device_barrier=True),
        )
        rows = jax.P("x")
        run = jax.shard_map(call, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
        x = jax.make_array_from_process_local_data(jax.NamedSharding(mesh, rows), ones)
        if jax.process_index() == 1:
            vtpu.fault("cut-link", chip=1, argument="x+")
            threading.Thread(target=mend_late).start()
        print(np.asarray(jax.jit(run)(x).addressable_data(0)).sum())
    """
    lines, _ = finish(start_script("--chips 9 --hosts 9", script))
    assert lines == [f"[host {host}] 1024.0" for host in range(9)]


def test_a_host_that_never_comes_is_named():
    leave = "import os; os.environ['VTPU_HOST_INDEX'] == '1' and exit()"
    assert "host 1 ended before" in finish(start_script("--hosts 2", leave, SUM), 1)[1]


# The call of a host's start at which it dies.
MOMENTS = {
    "before it initialises": "jax.distributed.initialize",
    "as JAX connects": "vtpu._lobby.watch",
    "before it wants the chips": "vtpu._lobby.await_others",
    "as it takes the chips": "jax._src.xla_bridge._jax.get_c_api_client",
    "as it starts the CPU's back end": "jax._src.xla_bridge._jax.make_gloo_tcp_collectives",
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_host_that_dies_while_the_job_starts_is_named(moment):
    """Host 0 has the coordinator, so its death is another case. Both run at once."""
    die = """
        import os, jax, vtpu._lobby
        if os.environ["VTPU_HOST_INDEX"] == "{}":
            {} = lambda *_, **__: os.kill(os.getpid(), 9)
    """
    scripts = [(die.format(lost, MOMENTS[moment]), JOIN.format(""), SUM) for lost in (0, 1)]
    jobs = [start_script("--hosts 2 --grace 500", *script) for script in scripts]
    for lost, job in enumerate(jobs):
        errors = finish(job, 128 + 9)[1]
        pattern = rf"\[host {1 - lost}\] \S*Error: .*UNAVAILABLE: .*host {lost}\b"
        assert re.search(pattern, errors), errors


def test_a_start_that_is_interrupted_can_be_taken_up_again(tmp_path):
    """Host 1 holds back its client until host 0 has been interrupted in the wait for that."""
    script = f"""
        import os, pathlib, signal, threading, time, vtpu

        def interrupt():
            while "join their chips" not in str(vtpu._absence.status()):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        def late_client(*given):
            while not seen.exists():
                time.sleep(0.01)
            return make_client(*given)

        seen, jaxlib = pathlib.Path({str(tmp_path)!r}, "seen"), jax._src.xla_bridge._jax
        if os.environ["VTPU_HOST_INDEX"] == "1":
            make_client, jaxlib.get_c_api_client = jaxlib.get_c_api_client, late_client
        else:
            signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
            threading.Thread(target=interrupt).start()
            try:
                jax.devices()
            except KeyboardInterrupt:
                seen.touch()
    """
    lines, _ = finish(start_script("--hosts 2", JOIN.format(""), script, SUM))
    assert lines == ["[host 0] sum 24 of 0", "[host 1] sum 24 of 1"]


def test_status_says_whom_a_start_waits_for_and_only_the_hosts_reach_the_store(tmp_path):
    """Host 1 takes each step only once host 0 has said that it waits for that."""
    script = f"""
        import os, pathlib, socket, threading, time, jax, vtpu
        from concurrent.futures import ThreadPoolExecutor

        def once_missed(name, step):
            seen = pathlib.Path({str(tmp_path)!r}, name)
            if os.environ["VTPU_HOST_INDEX"] == "1":
                while not seen.exists():
                    time.sleep(0.01)
                return step()
            waiter = threading.Thread(target=step)
            waiter.start()
            while "for host 1" not in str(vtpu._absence.status()):
                time.sleep(0.01)
            status = vtpu.status()
            print(status["state"], status["hosts"][0]["waits_for"], status["waiting"])
            seen.touch()
            waiter.join()

        socket.setdefaulttimeout(500)
        once_missed("door", jax.distributed.initialize)
        once_missed("lobby", jax.devices)
        assert vtpu.status()["state"] == "open"
        name, port = os.environ["VTPU_COORDINATOR"].split(":")
        assert socket.socket().connect_ex((name, int(port))), "the coordinator's port is open"

        # More than the sockets hold crosses the relays, in both directions at once.
        store, host = jax._src.distributed.global_state.client, jax.process_index()
        large = os.urandom(8 << 20)
        def echo(turn):
            store.key_value_set_bytes(f"{{host}}/{{turn}}", large)
            return store.blocking_key_value_get_bytes(f"{{host}}/{{turn}}", 500_000)
        assert list(ThreadPoolExecutor(3).map(echo, range(6))) == [large] * 6
    """
    lines, _ = finish(start_script("--hosts 2", script))
    assert sorted(re.sub(r" \(.+?\)", "", line) for line in lines) == [
        "[host 0] starting [1] host 0 waits for host 1 to call jax.distributed.initialize()",
        "[host 0] starting [1] host 0 waits for host 1 to use the chips",
    ]


def test_a_shutdown_stops_the_service_on_its_own_thread():
    """On another, a service that was slow to stop would abort the process as that exited."""
    watch = """
        import threading, types
        state = jax._src.distributed.global_state
        if service := state.service:
            stop = lambda: (service.shutdown(), print(threading.current_thread().name))
            state.service = types.SimpleNamespace(shutdown=stop)
        jax.distributed.shutdown()
        assert not jax.distributed.is_initialized()
    """
    assert finish(start_script("--hosts 2", JOIN.format(""), watch))[0] == ["[host 0] MainThread"]


def test_hosts_that_are_started_apart_meet(port, tmp_path):
    """One is told its place by the command, and the other by its program."""
    saved_on_windows = tmp_path / "secret"
    saved_on_windows.write_text(f"{SECRET}\n", encoding="utf-8-sig", newline="\r\n")
    address = f"127.0.0.1:{port}"
    late = "import sys; total(x).block_until_ready() if jax.process_index() else sys.exit(3)"
    told = f"--chips 4 --hosts 2 --host-index 0 --coordinator {address}"
    first = start_script(told, JOIN.format(""), SUM, late, VTPU_SECRET=SECRET)
    by_hand = JOIN.format(f"{address!r}, 2, 1")
    second = start_script("--chips 4", by_hand, SUM, late, VTPU_SECRET_FILE=str(saved_on_windows))
    assert finish(first, 3)[0] == ["[host 0] sum 24 of 0 1"]
    lines, errors = finish(second, 1)
    assert lines == ["sum 24 of 2 3"] and re.search("UNAVAILABLE.*host 0", errors), errors


def test_processes_with_no_secret_are_told_what_to_do(port):
    joins = [JOIN.format(f"'127.0.0.1:{port}', 2, {host}") for host in (0, 1)]
    for job in [start_script("--chips 4", join, SUM) for join in joins]:
        lines, errors = finish(job, 1)
        assert not lines and "start them with 'vtpu exec --hosts 2'" in errors, errors


def test_a_program_that_never_joins_needs_nothing_of_the_package(tmp_path):
    (tmp_path / "vtpu.py").write_text("import jax; print('imported')")
    assert finish(start("", tmp_path / "vtpu.py"))[0] == ["imported"]


def test_one_host_needs_no_arguments_and_keeps_the_users_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('customised')")
    again = "jax.distributed.shutdown(); jax.distributed.shutdown()"
    job = start_script("--chips 2", JOIN.format(""), SUM, again, PYTHONPATH=str(tmp_path))
    assert finish(job)[0] == ["customised", "sum 8 of 0 1"]
