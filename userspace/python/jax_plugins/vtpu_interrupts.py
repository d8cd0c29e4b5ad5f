# SPDX-License-Identifier: MIT
"""Python's half of Ctrl-C; pjrt/interrupt.c has the rules. JAX calls `initialize` as it starts.

The plugin needs a signal handler in C, since Python's own cannot run while JAX waits for effects.
Each `signal.signal(SIGINT, ...)` displaces it, as ipykernel's does around every cell, so that call
is wrapped here to put it back. Programs still see, and get back, the handlers that they set.
"""

import _thread
import atexit
import contextlib
import dis
import enum
import gc
import importlib
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from vtpu._library import Error, plugin

# The module `signal` looks its functions up here on each call, however it was imported.
_signal: Any = importlib.import_module("_signal")
_set_handler, _get_handler = _signal.signal, _signal.getsignal


class _Listen(enum.IntFlag):
    """enum listen_flag, of pjrt/interrupt.c."""

    PYTHON_REPORTS = 1
    EVEN_IF_IGNORED = 2
    AS_BEFORE = 4


def _drops_result(frame: FrameType) -> bool:
    """Whether the frame is in a call that is a statement by itself, as `os.kill(...)` is."""
    ahead = [op.opname for op in dis.get_instructions(frame.f_code) if op.offset >= frame.f_lasti]
    return ahead[1:2] == ["POP_TOP"] or ahead[:3] == ["PRECALL", "CALL", "POP_TOP"]


def _runs_any(frame: FrameType | None, functions: Iterable[object]) -> bool:
    return frame is not None and any(frame.f_code is getattr(f, "__code__", 0) for f in functions)


class _Again:
    """Returned by a handler, this has Python run that handler again, a few instructions later.

    If the handler itself called `interrupt_main`, it would run again at once, inside itself.
    """

    __del__ = staticmethod(_thread.interrupt_main)


class _Reporter:
    """Stands in for the program's handler, and tells the plugin when that is about to run."""

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler
        self.met_collection = False

    def __call__(self, number: int, frame: FrameType | None) -> _Again | None:
        # Python drops what a garbage collector's callback raises, and JAX's callback is often the
        # first Python code to run after a launch that has many results.
        if _runs_any(frame, gc.callbacks):
            self.met_collection = True
            return _Again()
        # An interrupt that was put off may be back before this method has returned.
        if _runs_any(frame, [_Reporter.__call__]):
            return _Again()
        met_collection, self.met_collection = self.met_collection, False
        if plugin().vtpu_pjrt_hear(frame is not None and not _drops_result(frame), met_collection):
            self.handler(number, frame)
        return None


def _programs_own(handler: object) -> object:
    return handler.handler if isinstance(handler, _Reporter) else handler


def _is_called_by_ipykernel() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "signal"):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__", "").startswith("ipykernel.")


def _set_handler_and_listen(number: int, handler: Any, /) -> object:
    if number != signal.SIGINT:
        return _set_handler(number, handler)
    if callable(handler):
        earlier = _set_handler(number, _Reporter(handler))
        plugin().vtpu_pjrt_listen(_Listen.PYTHON_REPORTS)
    else:
        earlier = _set_handler(number, handler)
        # ipykernel ignores SIGINT between cells, and that is when a second interrupt comes.
        plugin().vtpu_pjrt_listen(_Listen.EVEN_IF_IGNORED if _is_called_by_ipykernel() else 0)
    return _programs_own(earlier)


def _follow_handlers() -> None:
    _signal.signal = _set_handler_and_listen
    _signal.getsignal = lambda number, /: _programs_own(_get_handler(number))
    # Listening comes first, so that a handler which some library has set from C stays in line.
    plugin().vtpu_pjrt_listen(0)
    handler = _get_handler(signal.SIGINT)
    if callable(handler) and threading.current_thread() is threading.main_thread():
        _set_handler(signal.SIGINT, _Reporter(handler))
        plugin().vtpu_pjrt_listen(_Listen.PYTHON_REPORTS | _Listen.AS_BEFORE)


def _has_failed() -> bool:
    """Whether an exception is ending a script. A prompt goes on after one."""
    return hasattr(sys, "last_value") and not hasattr(sys, "ps1")


def _prepare_exit(tokens: Any) -> None:
    """JAX's own exit handler waits for effects. The program's may run before it, to save its state,
    so the plugin is told of the exit only when that wait begins."""
    if tokens is None:
        plugin().vtpu_pjrt_exit(_has_failed())
        return
    wait = tokens.block_until_ready

    def wait_unless_cancelled() -> None:
        plugin().vtpu_pjrt_exit(_has_failed())
        with contextlib.suppress(KeyboardInterrupt):
            wait()

    tokens.block_until_ready = wait_unless_cancelled


def initialize() -> None:
    try:
        plugin()
    except (Error, OSError):
        return  # JAX is not using vtpu, or is about to report that the plugin does not load.
    _follow_handlers()
    # This name is JAX's own, so a release may lack it.
    tokens = getattr(importlib.import_module("jax._src.dispatch"), "runtime_tokens", None)
    atexit.register(_prepare_exit, tokens)
