# SPDX-License-Identifier: MIT
"""Tells the plugin its place among jax.distributed's processes, once all of them have come.

JAX calls `initialize` as it starts. It tells every plugin that but the one that stands for a TPU.
"""

import importlib
from typing import Any

from vtpu import _lobby
from vtpu._library import Error, plugin


def _hear_signals() -> None:
    """Python runs signal handlers as it enters a function. A Ctrl-C that ended the wait for other
    hosts would otherwise strike JAX as it cancels a timer, which then holds up the exit."""


def initialize() -> None:
    try:
        plugin()
    except (Error, OSError):
        return  # JAX is not using vtpu, or is about to report that the plugin does not load.
    bridge: Any = importlib.import_module("jax._src.xla_bridge")
    state = importlib.import_module("jax._src.distributed").global_state
    make_client, make_cpu_client = bridge.make_tpu_client, bridge.xla_client.make_cpu_client

    def make_client_of_host(library_path: str | None = None, options: Any = None) -> Any:
        if state.client is not None:
            place = {"node_id": state.process_id, "num_nodes": state.num_processes}
            options = {**(options or {}), **place}
        _lobby.await_others()
        try:
            return _lobby.watch("join their chips", lambda: make_client(library_path, options))
        finally:
            _hear_signals()

    def make_cpu_client_of_host(*given: Any, **named: Any) -> Any:
        _lobby.await_others()
        return _lobby.watch("join their CPUs", lambda: make_cpu_client(*given, **named))

    bridge.make_tpu_client = make_client_of_host
    bridge.xla_client.make_cpu_client = make_cpu_client_of_host
