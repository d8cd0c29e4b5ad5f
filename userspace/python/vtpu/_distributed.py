# SPDX-License-Identifier: MIT
"""Adapts jax.distributed to vtpu's hosts. sitecustomize.py calls `adapt` before its first use.

JAX still keeps the membership and the key-value store. What changes:
- `initialize()` takes what it is not given from the settings, and asks no metadata server.
- Everything listens on the coordinator's address, or this host's, and not on all addresses.
- Only those who hold the job's secret reach the coordinator: see _joining.py.
- JAX does not end a host because another is slow or has ended: see pjrt/coordinator.c.
"""

import atexit
import contextlib
import ctypes
import functools
import importlib
import inspect
import ipaddress
import os
import socket
import sys
import threading
import time
import types
import warnings
from collections.abc import Callable
from typing import Any

from vtpu import _absence, _lobby
from vtpu._joining import Joining
from vtpu._library import Error, lost_hosts, plugin

_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 8476
_USUAL_HEARTBEAT_SECONDS = 100
_NEVER_SECONDS = 2_000_000  # about the most whose milliseconds fit an int
_TPU_CLUSTERS = ("tpu", "gcetpu", "gketpu")  # JAX's methods that may ask a metadata server

_Arguments = dict[str, Any]


def _setting(name: str) -> str:
    return os.environ.get(f"VTPU_{name}", "").strip()


def _split(address: str) -> tuple[str, int]:
    """Reads NAME, NAME:PORT, an IPv6 address, or one in brackets with or without a port."""
    name, _, port = address.rpartition(":")
    if not name or (":" in name and not name.endswith("]")):
        name, port = address, str(_USUAL_PORT)
    return name.strip("[]"), int(port)


def _join(name: str, port: int) -> str:
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _resolve(name: str) -> str:
    """The name's address, in IPv4 if it has one."""
    return str(min(socket.getaddrinfo(name, None), key=lambda found: found[0])[4][0])


def _persist(attempt: Callable[[], Any], seconds: float, what: str) -> Any:
    """In Kubernetes a coordinator's name, or the route to it, may come later than this host."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except OSError as error:
            if time.monotonic() > deadline:
                raise Error(f"cannot {what} after {seconds} s: {error}") from None
            time.sleep(1)


# ---- Starting ----


def _find_scheduler(distributed: Any) -> Any:
    """Slurm or Open MPI, if it has started several tasks. JAX knows both by variables alone."""
    for cluster in distributed.clusters.SlurmCluster, distributed.clusters.OmpiCluster:
        if cluster.is_env_present() and cluster.get_process_count() > 1:
            return cluster
    return None


def _settle_place(distributed: Any, given: _Arguments, stack: contextlib.ExitStack) -> None:
    """Fills in the coordinator's address, the number of processes and this one's, as it can."""
    names = "coordinator_address", "num_processes", "process_id"
    given[names[0]] = given[names[0]] or os.environ.get("JAX_COORDINATOR_ADDRESS")
    method = given["cluster_detection_method"]
    found: tuple[Any, ...] = (None, None, None)
    if _setting("HOST_INDEX") and _setting("HOSTS") and _setting("COORDINATOR"):
        address = _join(*_split(_setting("COORDINATOR")))
        found = address, int(_setting("HOSTS")), int(_setting("HOST_INDEX"))
    elif method != "deactivate" and any(given[name] is None for name in names):
        if method in (None, *_TPU_CLUSTERS):
            method = getattr(_find_scheduler(distributed), "name", None)
        if method:
            found = distributed.clusters.ClusterEnv.auto_detect_unset_distributed_params(
                *(given[name] for name in names), None, method, given["initialization_timeout"]
            )
        elif given["num_processes"] == 1 or not any(given[name] for name in names):
            reservation = stack.enter_context(socket.socket())
            reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reservation.bind((_LOOPBACK, 0))
            found = _join(*reservation.getsockname()), 1, 0
    for name, value in zip(names, found[:3], strict=True):
        if given[name] is None:
            given[name] = value
    given["cluster_detection_method"] = "deactivate"


def _is_own(address: str) -> bool:
    with socket.socket(_family(address)) as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True


def _settle_addresses(given: _Arguments) -> None:
    name, port = _split(given["coordinator_address"])
    seconds = given["initialization_timeout"]
    found = _persist(lambda: _resolve(name), seconds, f"find the coordinator, {name},")
    is_alone = given["num_processes"] == 1
    if not is_alone:
        os.environ["VTPU_COORDINATOR"] = _join(name, port)  # for the plugin's own address
    if given["process_id"] != 0:
        return
    # Host 0's name may mean loopback to itself, or an address that is only forwarded to it.
    own = _setting("ADDRESS").strip("[]")
    is_hidden = ipaddress.ip_address(found).is_loopback and name not in (found, "localhost")
    if own and (is_hidden or not _is_own(found)):
        found = own
        given["coordinator_address"] = _join(own, port)
    elif is_hidden and not is_alone:
        warnings.warn(
            f"{name} is {found} on this machine, so hosts on others cannot reach this one: "
            "if there are any, give `vtpu exec` an --address",
            stacklevel=1,
        )
    if not given["coordinator_bind_address"] and "JAX_COORDINATOR_BIND_ADDRESS" not in os.environ:
        given["coordinator_bind_address"] = _join(found, port)


def _find_own_address(coordinator: str) -> str:
    """Connecting a datagram socket sends nothing, and has the kernel choose the route's source."""
    with socket.socket(_family(coordinator), socket.SOCK_DGRAM) as probe:
        probe.connect((coordinator, _USUAL_PORT))
        return str(probe.getsockname()[0])


def _is_direct(options: _Arguments) -> bool:
    """Whether mutual TLS checks the name that JAX connects to, so nothing may come between."""
    return bool(options.get("mtls_cert_file") and not options.get("mtls_peer_uri_prefix"))


def _without_heartbeats(options: _Arguments) -> _Arguments:
    """vtpu tells a lost host from a stopped one, which heartbeats cannot. A program that recovers
    by live_devices() needs them, and so may one that sets their time."""
    recovers = importlib.import_module("jax").config.values.get("jax_enable_recoverability")
    if options.get("heartbeat_timeout") != _USUAL_HEARTBEAT_SECONDS or recovers:
        return options
    return options | {"heartbeat_timeout": _NEVER_SECONDS}


def _intercept(stack: contextlib.ExitStack, jaxlib: Any, given: _Arguments) -> None:
    """Stands in, for as long as `stack` lasts, for the calls by which JAX starts its parts."""
    make_service = jaxlib.get_distributed_runtime_service
    make_client = jaxlib.get_distributed_runtime_client
    state, seconds = given["self"], given["initialization_timeout"]

    @functools.cache
    def own_address() -> str:
        name = _split(given["coordinator_address"])[0]
        return _setting("ADDRESS").strip("[]") or str(
            _persist(lambda: _find_own_address(_resolve(name)), seconds, f"find a route to {name}")
        )

    @functools.cache
    def joining() -> Joining:
        made = Joining(given["process_id"], given["num_processes"], own_address(), seconds)
        # Otherwise a vtpu.status() on another thread would start JAX's back ends too soon.
        stack.enter_context(_absence.published(made.wait))
        return made

    def start_service(address: str, *rest: Any, **named: Any) -> Any:
        if _is_direct(named):
            return make_service(address, *rest, **named)
        named = _without_heartbeats(named)
        service = joining().serve(*_split(address), lambda at: make_service(at, *rest, **named))
        plugin().vtpu_pjrt_serve_at_exit(given["shutdown_timeout_seconds"])
        return service

    def start_client(address: str, *rest: Any, **named: Any) -> Any:
        # JAX's CPU client listens too, by default at whatever address the machine's name has.
        jaxlib.make_gloo_tcp_collectives = functools.partial(
            jaxlib.make_gloo_tcp_collectives, hostname=own_address()
        )
        if _is_direct(named):
            return make_client(address, *rest, **named)
        # At its own timeout JAX would abort the process, so the lobby keeps the time.
        named = _without_heartbeats(named) | {"init_timeout": _NEVER_SECONDS}
        client = make_client(joining().relay_to(*_split(address)), *rest, **named)
        # Registered now, `_note_exit` runs before JAX's handler, which waits for the others.
        atexit.register(_note_exit, state)

        def connect() -> None:
            state.client = client
            try:
                _lobby.watch("connect to the coordinator", client.connect, seconds)
            except BaseException:
                _abandon(state)
                raise

        return types.SimpleNamespace(connect=connect)

    for kind, stand_in in ("service", start_service), ("client", start_client):
        name = f"get_distributed_runtime_{kind}"
        stack.callback(setattr, jaxlib, name, getattr(jaxlib, name))
        setattr(jaxlib, name, stand_in)


def _initialize(distributed: Any, original: Any, *arguments: Any, **named: Any) -> None:
    call = inspect.signature(original).bind(*arguments, **named)
    call.apply_defaults()
    given = call.arguments
    with contextlib.ExitStack() as stack:
        _settle_place(distributed, given, stack)
        if given["coordinator_address"]:
            _settle_addresses(given)
        _intercept(stack, distributed._jax, given)
        original(*call.args, **call.kwargs)


# ---- Ending ----


_PARTS = "preemption_sync_manager", "client", "service"  # of JAX's state
_exiting = threading.Event()


def _keep_running(state: Any) -> None:
    """Keeps the parts from ever being destroyed, which would wait for every other host."""
    for name in _PARTS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(getattr(state, name)))


def _abandon(state: Any) -> None:
    _keep_running(state)
    for name in _PARTS:
        setattr(state, name, None)


def _note_exit(state: Any) -> None:
    _lobby.leave()
    _keep_running(state)
    _exiting.set()


def _part_in_order(original: Any, state: Any) -> None:
    """Runs JAX's shutdown, with its barrier on a thread that is left behind if a host is lost.

    A thread that returned from jaxlib while Python was exiting would abort the process. So the
    service, which may take seconds to stop, is stopped on this one.
    """
    service, state.service = state.service, None
    try:
        waiter = threading.Thread(target=original, args=[state], daemon=True)
        waiter.start()
        while waiter.is_alive() and not lost_hosts():
            waiter.join(0.1)
        # The lost host may only have been the first to finish.
        waiter.join(_lobby.LAST_REPLY_SECONDS)
        if service and not state.client:
            service.shutdown()
            service = None
    finally:
        state.service = service


def _shut_down(original: Any, state: Any) -> None:
    """Waits for the other hosts as JAX does, unless one is lost, or this one exits or fails."""
    _lobby.leave()
    failure = sys.exc_info()[1]
    is_failing = failure is not None and getattr(failure, "code", 1) not in (0, None)
    if state.client and not _exiting.is_set() and not is_failing and not lost_hosts():
        _part_in_order(original, state)
    _abandon(state)


def adapt(distributed: Any) -> None:
    # These names are JAX's own, so a release that lacks them is left as it is.
    state: Any = getattr(distributed, "State", None)
    needed = {"cluster_detection_method", "heartbeat_timeout_seconds", "shutdown_timeout_seconds"}
    if not state or not needed <= inspect.signature(state.initialize).parameters.keys():
        return
    if not os.path.basename(os.environ.get("TPU_LIBRARY_PATH", "")).startswith("libvtpu_pjrt"):
        return
    initialize, shutdown = state.initialize, state.shutdown
    state.initialize = lambda *given, **named: _initialize(distributed, initialize, *given, **named)
    state.shutdown = lambda self: _shut_down(shutdown, self)
