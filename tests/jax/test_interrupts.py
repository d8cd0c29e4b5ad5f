# SPDX-License-Identifier: MIT
"""Ctrl-C, typed at a real terminal and sent to a real Jupyter kernel."""

import os
import pty
import select
import signal
import subprocess
import sys
import termios
import time

import pytest

PATIENCE = 300  # seconds; it only catches hangs
REMINDER = "interrupt again to cancel"

# A shell's background job starts with SIGINT ignored, so this gives it Python's usual handler.
TERMINAL = """
import fcntl, signal, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)
"""

# Nothing here imports vtpu. `slow` adds 1 to its argument, which it donates, once `gate` is set.
WORK = """
import os, signal, sys, threading, time
import jax, jax.numpy as jnp, numpy as np
from jax import lax
gate = threading.Event()
def is_shut(_):
    return np.bool_(not gate.wait(0.02))
def after_gate(x):
    ask = lambda i: jax.pure_callback(is_shut, jax.ShapeDtypeStruct((), bool), i)
    return x + (lax.while_loop(ask, lambda i: i + 1, 0) >= 0)
slow = jax.jit(after_gate, donate_argnums=0)
talk = jax.jit(lambda x: jax.debug.print("printed {}", after_gate(x), ordered=True))
forever = lambda x: lax.while_loop(lambda x: x > 0, lambda x: x % 1000 + 1, x)
endless = jax.jit(forever)
def wait(until):
    print("waiting", flush=True)
    until()
def sleep():
    for _ in range(60000):
        time.sleep(0.01)
def fate(x):
    try:
        return f"value {x.sum()}"
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        return str(error)
kept = jnp.arange(4).block_until_ready()
"""


class Terminal:
    def __init__(self, script, *options, before="", **variables):
        self.master, slave = pty.openpty()
        modes = termios.tcgetattr(slave)
        modes[3] = modes[3] & ~termios.ECHO | termios.NOFLSH
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        self.unread = ""
        self.process = subprocess.Popen(
            [sys.executable, *options, "-c", TERMINAL + before + WORK + script],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            env=os.environ | {"TERM": "dumb", "PYTHON_BASIC_REPL": "1"} | variables,
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)

    def read(self):
        assert select.select([self.master], [], [], PATIENCE)[0], self.unread
        try:
            self.unread += os.read(self.master, 4096).decode().replace("\r", "")
        except OSError:
            return False
        return True

    def expect(self, text):
        """Gives what comes before it."""
        while text not in self.unread:
            assert self.read(), self.unread
        before, _, self.unread = self.unread.partition(text)
        return before

    def finish(self):
        while self.read():
            pass
        return self.process.wait(PATIENCE), self.unread

    def press(self):
        os.write(self.master, b"\x03")

    def start(self, line):
        os.write(self.master, f"{line}\n".encode())
        self.expect("waiting")

    def run(self, line):
        os.write(self.master, f"{line}\n".encode())
        shown = self.expect(">>> ")
        assert "Traceback" not in shown, shown
        return shown

    def interrupt(self, line):
        """Presses Ctrl-C while the line runs, which must end with KeyboardInterrupt alone."""
        self.start(line)
        self.press()
        shown = self.expect(">>> ")
        # Each compile asks for a topology and handles the refusal, which the interrupt may land in.
        errors = [x for x in shown.splitlines() if "Error" in x and "TopologyDescription" not in x]
        assert "KeyboardInterrupt" in shown and not errors, shown


@pytest.fixture(scope="module", autouse=True)
def raising_script():
    """Its exit takes ten seconds, which pass while the other tests run."""
    with Terminal("talk(1); raise ValueError") as terminal:
        yield terminal


@pytest.fixture(scope="module")
def interpreter():
    with Terminal("", "-i") as terminal:
        terminal.expect(">>> ")
        yield terminal


@pytest.fixture
def prompt(interpreter):
    """Python's own prompt. After each test, one chip and all of them compute as before."""
    interpreter.run("gate.clear(); _ = signal.signal(signal.SIGINT, signal.default_int_handler)")
    yield interpreter
    assert "value 6" in interpreter.run("gate.set(); fate(kept)")
    assert "value 16" in interpreter.run(
        "fate(jax.pmap(lambda x: lax.psum(x, 'i'), 'i')(np.ones(4, int)))"
    )


@pytest.mark.parametrize("until", ["w.block_until_ready", "lambda: np.asarray(w)", "sleep"])
def test_the_first_interrupt_lets_started_work_finish(prompt, until):
    """Each of these is a first, because the work that the one before it met has finished."""
    prompt.interrupt(f"w = slow(jnp.zeros(3)); wait({until})")
    assert "False" in prompt.run("w.is_ready()")
    assert "value 3.0" in prompt.run("gate.set(); fate(w)")


@pytest.mark.parametrize("until", ["r.block_until_ready", "lambda: int(r + 1)"])
def test_the_second_cancels_a_program_that_never_ends(prompt, until):
    prompt.interrupt(f"r = endless(1); wait({until})")
    prompt.interrupt(f"wait({until})")
    assert "CANCELLED" in prompt.run("fate(r)")


def test_the_second_frees_chips_that_wait_in_a_collective(prompt):
    prompt.run("stuck = jax.pmap(lambda x: lax.psum(forever(x), 'i'), 'i')")
    prompt.interrupt("r = stuck(np.array([0, 0, 0, 1])); wait(r.block_until_ready)")
    prompt.interrupt("wait(r.block_until_ready)")
    assert "CANCELLED" in prompt.run("fate(r)")


def test_the_second_ends_a_wait_that_python_cannot_and_the_user_is_told_so(prompt):
    """jaxlib does not look for signals while it waits for an unordered effect."""
    prompt.run("f = jax.jit(lambda x: (jax.debug.print('waiting'), endless(x))[1])")
    prompt.start("r = f(1); jax.effects_barrier()")
    time.sleep(0.5)
    prompt.press()
    prompt.expect(REMINDER)
    prompt.press()
    prompt.expect("cancelled the unfinished work")
    assert "Error" not in prompt.expect(">>> ").rpartition("Traceback")[2]
    prompt.run("jax.effects_barrier()")
    assert "printed 2" in prompt.run("gate.set(); talk(1); jax.effects_barrier()")


def test_a_loop_that_never_waits_keeps_its_weights(prompt):
    """It is held inside a launch, after the donation, for being far ahead of the chip."""
    prompt.run("def train():\n global w, n\n while True: n += 1; w = slow(w)\n")
    prompt.run("w, n = jnp.zeros(()), 0")
    prompt.start("threading.Timer(0.5, print, ['waiting']).start(); train()")
    prompt.press()
    assert "KeyboardInterrupt" in prompt.expect(">>> ")
    assert "True" in prompt.run("gate.set(); 0 <= n - int(w) <= 1")


def test_a_fast_loop_keeps_its_weights_whenever_the_interrupt_comes(prompt):
    """Most of its time passes between a donation and the assignment of the result."""
    prompt.run("step = jax.jit(lambda w: w + 1, donate_argnums=0); w = step(step(jnp.zeros(())))")
    prompt.run("def train():\n global w\n while True: w = step(w)\n")
    for _ in range(20):
        prompt.interrupt("wait(train)")
        assert "value" in prompt.run("fate(w)")
    assert "True" in prompt.run("old = w; w = step(w); old.is_deleted()")


def test_a_signal_that_a_program_sends_itself_is_raised_at_once(prompt):
    prompt.run("def f():\n try: w = slow(kept + 0); signal.raise_signal(2)\n except: return 42\n")
    assert "42" in prompt.run("f()")


def test_an_interrupt_that_is_delivered_twice_is_one(prompt):
    """As `timeout` delivers it. ctypes sends both before Python can look at the first."""
    prompt.run("import ctypes; w = slow(jnp.zeros(3)); time.sleep(0.1)")
    prompt.start("wait(lambda: list(map(ctypes.CDLL(None)['raise'], [2, 2])))")
    assert "KeyboardInterrupt" in prompt.expect(">>> ")
    assert "value 3.0" in prompt.run("gate.set(); fate(w)")


def test_a_handler_that_is_set_later_gets_both_interrupts(prompt):
    prompt.run("mine = lambda *_: os.write(1, b'handled'); old = signal.signal(2, mine)")
    assert "(True, True)" in prompt.run(
        "old is signal.default_int_handler, signal.getsignal(2) is mine"
    )
    prompt.start("r = endless(1); wait(lambda: print(fate(r)))")
    for _ in range(2):
        prompt.press()
        prompt.expect("handled")
    assert "CANCELLED" in prompt.expect(">>> ")


def test_both_interrupts_count_under_asyncio(prompt):
    prompt.run("import asyncio; r = endless(1)")
    prompt.run("async def main(): wait(lambda: None); await asyncio.sleep(600)\n")
    for _ in range(2):
        prompt.start("asyncio.run(main())")
        prompt.press()
        assert "KeyboardInterrupt" in prompt.expect(">>> ")
    assert "CANCELLED" in prompt.run("fate(r)")


def test_an_ignored_interrupt_cancels_nothing(prompt):
    """A program may shut Ctrl-C out while it saves."""
    prompt.interrupt("w = slow(jnp.zeros(3)); wait(w.block_until_ready)")
    prompt.run("_ = signal.signal(signal.SIGINT, signal.SIG_IGN)")
    prompt.press()
    time.sleep(1.5)  # A cancel would have come by now.
    assert "value 3.0" in prompt.run("gate.set(); fate(w)")


def test_an_uncaught_interrupt_ends_a_script_whose_effects_never_would():
    with Terminal("talk(1); wait(sleep)") as terminal:
        terminal.expect("waiting")
        terminal.press()
        status, shown = terminal.finish()
    assert status == -signal.SIGINT and shown.count("Traceback") == 1, shown


def test_an_exit_handler_saves_the_weights_before_the_exit_cancels():
    script = """
def save():
    time.sleep(1.5)
    gate.set()
    print(np.asarray(w))
w = slow(jnp.zeros(1))
jax.jit(lambda x: jax.debug.print("{}", forever(x)))(1)
try:
    wait(sleep)
except KeyboardInterrupt:
    sys.exit(3)
"""
    # It is registered before the plugin starts, so it runs after the plugin's own.
    early = "import jax, atexit; atexit.register(lambda: save())\n"
    with Terminal(script, before=early) as terminal:
        terminal.expect("waiting")
        terminal.press()
        status, shown = terminal.finish()
    assert status == 3 and "[1.]" in shown and "Error" not in shown, shown


def test_a_normal_exit_waits_for_effects_whatever_a_forked_child_has_heard():
    """An interrupt during that wait cancels."""
    script = """
talk(1)
jax.jit(lambda x: jax.debug.print("{}", forever(x)))(1)
if not os.fork():
    for _ in range(2):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            pass
    os._exit(5)
print("child", os.waitstatus_to_exitcode(os.wait()[1]))
timer = threading.Timer(2, gate.set)
timer.daemon = True
timer.start()
"""
    with Terminal(script) as terminal:
        terminal.expect("child 5")
        terminal.expect("printed 2")
        terminal.press()
        status, shown = terminal.finish()
    assert status == 0 and "Traceback" not in shown, shown


def test_a_script_that_raises_does_not_wait_for_ever(raising_script):
    status, shown = raising_script.finish()
    assert status == 1 and "cancelled the unfinished work" in shown, shown


def test_a_policy_that_the_user_set_applies_at_the_first_interrupt():
    with Terminal("import vtpu", "-i", VTPU_CANCEL_POLICY="close-chips") as prompt:
        prompt.expect(">>> ")
        prompt.interrupt("r = endless(1); wait(sleep)")
        assert "closed, because a launch on chip 0 was cancelled" in prompt.run("fate(kept)")
        assert "value 6" in prompt.run("vtpu.initialize(); fate(kept)")


class Notebook:
    def __init__(self, manager):
        self.manager, self.client = manager, manager.blocking_client()
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE)

    def run(self, code):
        """Gives the cell's output and the name of its error. It is interrupted if it waits."""
        shown = []

        def watch(message):
            shown.append(message["content"].get("text", ""))
            if "waiting" in shown[-1]:
                self.manager.interrupt_kernel()

        reply = self.client.execute_interactive(
            code, output_hook=watch, timeout=PATIENCE, stop_on_error=False
        )
        return "".join(shown), reply["content"].get("ename")


@pytest.fixture
def notebook(tmp_path):
    # A guest collects this file without running it, and imports slowly.
    from jupyter_client.manager import KernelManager

    manager = KernelManager(
        transport="ipc", ip=str(tmp_path / "k"), connection_file=str(tmp_path / "k.json")
    )
    manager.start_kernel(env=os.environ | {"IPYTHONDIR": str(tmp_path)})
    try:
        notebook = Notebook(manager)
        yield notebook
        notebook.client.stop_channels()
    finally:
        manager.shutdown_kernel(now=True)


def test_jupyter_interrupts_in_a_cell_and_between_cells(notebook):
    assert notebook.run(WORK)[1] is None
    assert (
        notebook.run("w = slow(jnp.zeros(3)); wait(w.block_until_ready)")[1] == "KeyboardInterrupt"
    )
    assert "value 3.0" in notebook.run("gate.set(); print(fate(w))")[0]

    for second in (lambda: notebook.run("wait(lambda: int(r))"), notebook.manager.interrupt_kernel):
        assert notebook.run("r = endless(1); wait(r.block_until_ready)")[1] == "KeyboardInterrupt"
        assert "False" in notebook.run("print(r.is_ready())")[0]
        time.sleep(0.2)  # The kernel answers a little before it is idle.
        second()
        shown, error = notebook.run("print(fate(kept), fate(r))")
        assert "value 6 CANCELLED" in shown and not error


def test_an_interrupt_during_a_garbage_collection_is_raised_once_the_weights_are_stored():
    # One call into C donates, pauses, gets the signal and collects, so no Python runs in between.
    script = """
import ctypes, functools, gc, operator
step = jax.jit(lambda x: x + 1, donate_argnums=0)
weights = step(step(jnp.zeros(4)))
acts = [(step, weights), (time.sleep, 0.2), (ctypes.CDLL(None)["raise"], 2), (gc.collect,)]
acts = map(operator.methodcaller("__call__"), [functools.partial(*act) for act in acts])
try:
    weights, *_ = list(acts)
    time.sleep(5)
except KeyboardInterrupt:
    print("caught", fate(weights))
"""
    with Terminal(script) as terminal:
        assert terminal.finish() == (0, "caught value 12.0\n")
