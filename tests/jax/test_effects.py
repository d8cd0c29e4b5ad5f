# SPDX-License-Identifier: MIT
"""A failure ends the effects of its own launch, and no later ones."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import vtpu
from conftest import start_script
from jax.errors import JaxRuntimeError
from jax.experimental import io_callback

EFFECTS = {
    "debug": lambda callback, x: jax.debug.callback(callback, x, ordered=True),
    "io": lambda callback, x: io_callback(callback, None, x, ordered=True),
    "unordered": lambda callback, x: io_callback(callback, None, x),
}


def fail(_):
    raise ValueError("expected")


def run(effect, callback, x=1.0):
    return jax.jit(lambda x: (EFFECTS[effect](callback, x.sum()), x + 1)[1])(jnp.asarray(x))


def assert_effects_work(effect, x=1.0):
    seen = []
    for _ in range(2):
        result = run(effect, seen.append, x)
    jax.effects_barrier()
    assert [float(each) for each in seen] == [np.asarray(x).sum()] * 2
    np.testing.assert_array_equal(result, x + 1)


@pytest.mark.parametrize("effect", EFFECTS)
def test_effects_go_on_after_a_callback_raised(effect):
    with pytest.raises(JaxRuntimeError, match="expected"):
        run(effect, fail).block_until_ready()
    assert_effects_work(effect)


def test_effects_go_on_while_a_failure_is_unseen(capsys):
    failed = run("debug", fail)
    jax.jit(lambda x: jax.debug.print("then {}", x, ordered=True))(2)
    jax.effects_barrier()
    assert capsys.readouterr().out == "then 2\n"
    with pytest.raises(JaxRuntimeError, match="expected"):
        failed.block_until_ready()


@pytest.mark.parametrize("effect", EFFECTS)
def test_a_barrier_reports_a_failure_once(effect):
    jax.jit(lambda x: EFFECTS[effect](fail, x))(1)
    with pytest.raises(JaxRuntimeError, match="expected"):
        jax.effects_barrier()
    jax.effects_barrier()
    assert_effects_work(effect)


def test_effects_go_on_after_a_failure_on_several_chips():
    mesh = jax.sharding.Mesh(jax.devices(), "i")
    spread = jax.device_put(np.arange(8.0), jax.NamedSharding(mesh, jax.P("i")))
    with pytest.raises(JaxRuntimeError, match="expected"):
        run("io", fail, spread).block_until_ready()
    assert_effects_work("io", spread)

    run("io", fail, spread)
    with pytest.raises(JaxRuntimeError, match="expected"):
        jax.effects_barrier()
    assert_effects_work("io", jax.device_put(1.0, jax.devices()[3]))


@pytest.mark.parametrize("effect", EFFECTS)
@pytest.mark.parametrize("is_next", [True, False])
def test_effects_go_on_after_a_cancel(effect, is_next):
    started = threading.Event()

    @jax.jit
    def endless(x):
        EFFECTS[effect](lambda _: started.set(), x)
        return jax.lax.while_loop(lambda x: x > 0, lambda x: x % 1000 + 1, x)

    result = endless(1)
    assert started.wait(600)
    vtpu.cancel()
    with pytest.raises(JaxRuntimeError, match="CANCELLED"):
        result.block_until_ready()
    with pytest.raises(JaxRuntimeError, match="closed"):
        run(effect, print)
    vtpu.initialize()
    if not is_next:
        jax.effects_barrier()
    assert_effects_work(effect)


def test_the_exit_repeats_no_failure():
    process = start_script("""
        import jax, logging
        logging.disable()
        jax.jit(lambda x: jax.debug.callback(lambda x: 1 // int(x), x, ordered=True))(0)
        try:
            jax.effects_barrier()
        except jax.errors.JaxRuntimeError:
            print("caught")
    """)
    output, errors = process.communicate(timeout=600)
    assert (process.returncode, output) == (0, "caught\n") and "Error" not in errors, errors
