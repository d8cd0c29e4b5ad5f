# SPDX-License-Identifier: MIT
"""What each of two hosts of four chips checks. test_hosts.py runs this, and gives it a folder."""

import contextlib
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import vtpu
from jax import NamedSharding, P, lax
from jax.errors import JaxRuntimeError
from jax.experimental import multihost_utils, serialize_executable
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import Mesh

FOLDER = Path(sys.argv[1])
jax.distributed.initialize()
HOST = jax.process_index()
MESH = Mesh(jax.devices(), "x")
ROWS = NamedSharding(MESH, P("x"))
WHOLE = np.arange(64 * 128, dtype=np.float32).reshape(64, 128)
PIECES = WHOLE.reshape(8, 8, 128)
X = jax.make_array_from_process_local_data(ROWS, WHOLE[32 * HOST : 32 * HOST + 32])
PIECE = jax.ShapeDtypeStruct((8, 128), np.float32)
CHECKS = []


def check(function):
    CHECKS.append(function)


def assert_local_parts(array, expected):
    assert array.shape == expected.shape and array.addressable_shards
    for shard in array.addressable_shards:
        np.testing.assert_array_equal(shard.data, expected[shard.index])


def on_each_chip(body, **options):
    mapped = jax.shard_map(body, mesh=MESH, in_specs=P("x"), out_specs=P("x"), check_vma=False)
    return jax.jit(mapped, **options)


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def meet_without_chips(name):
    (FOLDER / f"{name}{HOST}").touch()
    wait_until((FOLDER / f"{name}{1 - HOST}").exists)


total = jax.jit(jnp.sum)


@check
def devices():
    assert jax.process_count() == 2 and int(os.environ["VTPU_HOST_INDEX"]) == HOST
    assert [(d.id, d.process_index) for d in jax.devices()] == [(i, i // 4) for i in range(8)]
    local = [(d.id, d.local_hardware_id) for d in jax.local_devices()]
    assert local == [(4 * HOST + i, i) for i in range(4)]
    assert jnp.ones(3).device == jax.local_devices()[0]
    assert jax.make_mesh((4, 2), ("a", "b")).local_mesh.size == 4
    hosts = [(each["chips"], each["lost"], each["waits_for"]) for each in vtpu.status()["hosts"]]
    assert hosts == [([0, 1, 2, 3], None, []), ([4, 5, 6, 7], None, [])]


@check
def only_loopback_is_listened_on():
    own = set()
    for path in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            own.add(os.readlink(path))
    rows = [line.split() for p in Path("/proc/net").glob("tcp*") for line in p.open()]
    places = [row[1][:-5] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]
    assert places and all(place.endswith("0100007F") for place in places), places


@check
def a_child_cannot_take_the_hosts_place():
    """It makes only the call with which the plugin starts, and so need not import JAX."""
    script = """if True:
        import ctypes, vtpu._library as library
        read = library.plugin().vtpu_settings_read_hosts
        read.restype = ctypes.c_void_p
        print(library.message_of(read(0, 0, ctypes.byref(ctypes.c_void_p()))))
    """
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said == f"the chips of host {HOST} are in use by process {os.getpid()}\n"


@check
def collectives():
    def body(x):
        return (
            lax.psum(x, "x"),
            lax.pmax(x, "x", axis_index_groups=[[0, 2, 4, 6], [1, 3, 5, 7]]),
            lax.all_gather(x, "x", tiled=True),
            lax.psum_scatter(x, "x", tiled=True),
            lax.all_to_all(x, "x", 0, 0, tiled=True),
            lax.ppermute(x, "x", [(i, (i + 3) % 8) for i in range(8)]),
            x + lax.axis_index("x"),
        )

    expected = (
        np.tile(PIECES.sum(0), (8, 1)),
        np.tile(PIECES[6:], (4, 1, 1)),
        np.tile(WHOLE, (8, 1)),
        PIECES.sum(0),
        PIECES.swapaxes(0, 1),
        np.roll(PIECES, 3, 0),
        PIECES + np.arange(8)[:, None, None],
    )
    for got, wanted in zip(on_each_chip(body)(X), expected, strict=True):
        assert_local_parts(got, wanted.reshape(-1, 128))
    mapped = jax.pmap(partial(lax.psum, axis_name="i"), "i")(PIECES[4 * HOST : 4 * HOST + 4])
    np.testing.assert_array_equal(mapped, [PIECES.sum(0)] * 4)
    columns = NamedSharding(MESH, P(None, "x"))
    assert_local_parts(jax.device_put(X, columns), WHOLE)
    assert_local_parts(
        jax.device_put(X, NamedSharding(Mesh(jax.devices()[::-1], "x"), P("x"))), WHOLE
    )


@check
def utilities():
    multihost_utils.sync_global_devices("here")
    assert multihost_utils.broadcast_one_to_all(np.int32(5 + HOST)) == 5
    assert multihost_utils.process_allgather(np.int32(HOST)).tolist() == [0, 1]
    np.testing.assert_array_equal(multihost_utils.process_allgather(X, tiled=True), WHOLE)
    with pytest.raises(AssertionError):
        multihost_utils.assert_equal(np.int32(HOST))
    local = multihost_utils.global_array_to_host_local_array(X, MESH, P("x"))
    assert_local_parts(multihost_utils.host_local_array_to_global_array(local, MESH, P("x")), WHOLE)
    assert not multihost_utils.reached_preemption_sync_point(0)
    with multihost_utils.live_devices(jax.devices()) as alive:
        assert alive == jax.devices()


@check
def one_program_reached_by_different_lines():
    tripled = (
        lambda x: x.sum(0) * 3,
        lambda x: x.sum(0) * 3,
    )
    assert_local_parts(jax.jit(tripled[HOST])(X), WHOLE.sum(0) * 3)


@check
def programs_and_copies_of_some_hosts():
    halves = [NamedSharding(Mesh(jax.devices()[i : i + 4], "x"), P("x")) for i in (0, 4)]
    here = jax.jit(lambda x: x + x.max())(jax.device_put(WHOLE, halves[0]))
    assert len(here.addressable_shards) == (0 if HOST else 4)
    there = jax.device_put(here, halves[1])
    assert_local_parts(there if HOST else here, WHOLE + WHOLE.max())
    for given in np.arange(5, dtype=np.int8), np.array(True), np.ones((0, 2), np.complex64):
        moved = jax.device_put(jax.device_put(given, jax.devices()[7]), jax.devices()[1])
        if HOST == 0:
            np.testing.assert_array_equal(moved, given)


@check
def callbacks_run_on_their_own_hosts():
    seen = []

    def body(x):
        jax.debug.callback(lambda chip: seen.append(int(chip)), lax.axis_index("x"))
        return lax.psum(jax.pure_callback(lambda x: np.asarray(x) * 2, x, x), "x")

    assert_local_parts(on_each_chip(body)(X), np.tile(2 * PIECES.sum(0), (8, 1)))
    jax.effects_barrier()
    assert sorted(seen) == list(range(4 * HOST, 4 * HOST + 4))
    jax.jit(lambda x: jax.debug.print("greatest {}", x.max()))(X)
    jax.effects_barrier()  # Otherwise that line may land in the middle of this thread's next.


@check
def a_kernel_writes_to_another_host():
    def kernel(given, result, sent, received):
        right = (lax.axis_index("x") + 1) % 8
        copy = pltpu.make_async_remote_copy(given, result, sent, received, device_id=(right,))
        copy.start()
        copy.wait()

    anywhere = pl.BlockSpec(memory_space=pl.ANY)
    shift = pl.pallas_call(
        kernel,
        PIECE,
        in_specs=[anywhere],
        out_specs=anywhere,
        scratch_shapes=[pltpu.SemaphoreType.DMA] * 2,
    )
    from_either_line = (
        lambda x: shift(x),
        lambda x: shift(x),
    )
    assert_local_parts(on_each_chip(from_either_line[HOST])(X), np.roll(WHOLE, 8, 0))


@check
def every_host_hears_of_a_race_or_a_deadlock_between_hosts():
    def run(kernel, **options):
        dma, regular = pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.REGULAR
        scratch = [pltpu.VMEM((8, 128), np.float32), dma, dma, regular]
        call = pl.pallas_call(kernel, PIECE, scratch_shapes=scratch)
        return on_each_chip(call, compiler_options=options)(X).block_until_ready()

    def racing(given, result, slot, sent, landed, room):
        chip = lax.axis_index("x")
        pl.when(chip == 4)(lambda: slot.set(given[...]))
        pltpu.async_remote_copy(given, slot, sent, landed, device_id=((chip + 1) % 8,)).wait()
        result[...] = slot[...]

    def stuck(given, result, slot, sent, landed, room):
        pl.semaphore_signal(room, device_id=((lax.axis_index("x") + 4) % 8,))
        pl.semaphore_wait(room, 2)
        result[...] = given[...]

    with pytest.raises(JaxRuntimeError, match="race") as caught:
        run(racing, vtpu_check=True)
    assert "chip 3: a DMA" in str(caught.value) and "chip 4: a store" in str(caught.value)
    with pytest.raises(JaxRuntimeError, match=rf"(?s)deadlock.*chip {4 * HOST}.*on_hosts.py"):
        run(stuck)
    assert total(X) == WHOLE.sum()


@check
def a_saved_program_meets_a_fresh_one():
    compiled = jax.jit(lambda x: x.min(0)).lower(X).compile()
    if HOST:
        compiled = serialize_executable.deserialize_and_load(
            *serialize_executable.serialize(compiled)
        )
    assert_local_parts(compiled(X), WHOLE[0])


@check
def orbax():
    import orbax.checkpoint

    columns = jax.ShapeDtypeStruct(X.shape, X.dtype, sharding=NamedSharding(MESH, P(None, "x")))
    with orbax.checkpoint.StandardCheckpointer() as checkpointer:
        checkpointer.save(FOLDER / "saved", {"x": X})
        checkpointer.wait_until_finished()
        assert_local_parts(checkpointer.restore(FOLDER / "saved", {"x": columns})["x"], WHOLE)


@check
def a_late_or_stopped_host_is_waited_for_and_named():
    assert total(X) == WHOLE.sum()
    meet_without_chips("ready")
    if HOST == 0:
        result = total(X)
        wait_until(lambda: vtpu.status()["hosts"][0]["waits_for"] == [1])
        assert "host 1" in vtpu.status()["waiting"]
        vtpu.fault("stall-host", host=1)
        stat = Path(f"/proc/{(FOLDER / 'process1').read_text()}/stat")
        wait_until(lambda: stat.read_text().rpartition(")")[2].split()[0] == "T")
        assert [each["lost"] for each in vtpu.status()["hosts"]] == [None, None]
        vtpu.fault("mend-host", host=1)
    meet_without_chips("mended")
    assert (total(X) if HOST else result) == WHOLE.sum()


@check
def different_programs_are_refused_and_a_refusal_keeps_its_place():
    def loss(x):
        return x.sum()

    def accuracy(x):
        return x.sum()

    # The first pair differs only in its names, and the second only in its code.
    for pair in (loss, accuracy), (lambda x: x.min(), lambda x: x.max()):
        with pytest.raises(JaxRuntimeError, match="launches differ") as caught:
            jax.jit(pair[HOST])(X).block_until_ready()
        vtpu.initialize()
        if pair[0] is loss:
            for each in pair:
                place = f"on_hosts.py:{each.__code__.co_firstlineno + 1}"
                caught.match(f'"jit_{each.__name__}" of [^"]*{place} ')

    def fail_on_one_host(x):
        return np.asarray(x) * (1 // HOST)

    failed = on_each_chip(lambda x: jax.pure_callback(fail_on_one_host, x, x))(X)
    with pytest.raises(JaxRuntimeError, match="ZeroDivisionError"):
        total(failed).block_until_ready()
    if HOST == 0:
        with pytest.raises(JaxRuntimeError, match="ZeroDivisionError"):
            jax.effects_barrier()
    assert total(X) == WHOLE.sum()


@check
def a_cancel_closes_all_and_they_open_again():
    meet_without_chips("idle")
    if HOST == 0:
        stuck = total(X)
    meet_without_chips("stuck")
    if HOST == 0:
        with pytest.raises(JaxRuntimeError, match="host 1"):
            stuck.block_until_ready()
    else:
        vtpu.cancel()
    wait_until(lambda: vtpu.status()["state"] == "closed")
    vtpu.initialize()
    assert_local_parts(jax.jit(lambda x: x.sum(0))(X), WHOLE.sum(0))
    assert total(X) == WHOLE.sum()


@check
def a_host_that_ends_first_still_does_its_part():
    """So this comes last."""
    slow = on_each_chip(lambda x: lax.fori_loop(0, 300, lambda _, x: lax.pmax(x, "x"), x))(X)
    if HOST == 1:
        assert_local_parts(slow, np.tile(PIECES[-1], (8, 1)))


(FOLDER / f"process{HOST}").write_text(str(os.getpid()))
for each in CHECKS:
    if each.__name__ in sys.argv[2:] or not sys.argv[2:]:
        each()
        print("passed", each.__name__)
