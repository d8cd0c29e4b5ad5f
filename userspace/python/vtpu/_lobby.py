# SPDX-License-Identifier: MIT
"""The lobby, in which a host notices another's end while JAX starts.

From jax.distributed.initialize() until it has its back ends, JAX waits several times for all the
hosts. Its heartbeats cannot tell a dead host from a stopped one. So each host keeps a connection to
every other, on which it gets one byte when that host wants the chips. A host that ends closes it.

The lobby decides only how long to wait, so it needs no secret: it reads nothing from those who
connect to it, and the library still has every host prove itself.
"""

import atexit
import concurrent.futures
import contextlib
import math
import os
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from vtpu import _absence
from vtpu._door import Card
from vtpu._library import Error

# How long the coordinator's answer may take after a host that has already had its own has ended.
LAST_REPLY_SECONDS = 5
_CONNECT_SECONDS = 8
_KEEPALIVE = {socket.TCP_KEEPIDLE: 1, socket.TCP_KEEPINTVL: 1, socket.TCP_KEEPCNT: 5}


class Lobby:
    def __init__(self, host: int, address: str) -> None:
        family, _, _, _, place = socket.getaddrinfo(address, 0, type=socket.SOCK_STREAM)[0]
        self.listener = socket.create_server(place, family=family)
        self.listener.setblocking(False)
        self.host = host
        self.card = Card(f"host {host} ({socket.gethostname()})", *self.listener.getsockname()[:2])
        self.names: list[str] = []
        # The calls that `watch` has started and not yet seen end, by their steps.
        self.calls: dict[str, concurrent.futures.Future[Any]] = {}
        self.visitors: list[socket.socket] = []  # the other hosts' connections to this one
        self.others: dict[socket.socket, int] = {}  # this one's to them, with their indices
        self.absent: set[socket.socket] = set()  # of those, the ones that have not had their byte
        self.has_met = False  # All the hosts have wanted the chips.
        self.loss = ""

    def close(self) -> None:
        for each in self.listener, *self.visitors, *self.others:
            each.close()

    def visit(self, cards: list[Card]) -> None:
        """Connects to every other host."""
        self.names = [card.name for card in cards]
        for host, (name, address, port) in enumerate(cards):
            if host == self.host or self.loss:
                continue
            try:
                connection = socket.create_connection((address, port), _CONNECT_SECONDS)
            except OSError as error:
                self.loss = f"{name} has ended, or cannot be reached at {address}: {error}"
            else:
                self.others[connection] = host
                self.absent.add(connection)

    def accept(self) -> list[socket.socket]:
        """Gives the new visitors."""
        known = len(self.visitors)
        with contextlib.suppress(BlockingIOError, ConnectionAbortedError):
            while True:
                self.visitors.append(self.listener.accept()[0])
        return self.visitors[known:]

    def hear(self, connection: socket.socket) -> None:
        name = self.names[self.others[connection]]
        try:
            if connection.recv(1):
                self.absent.discard(connection)
                return
        except (ConnectionResetError, BrokenPipeError):
            pass
        except OSError as error:
            self.loss = f"{name} cannot be reached: {error}"
            return
        self.loss = f"{name} ended before all the hosts had met"

    def listen(self, seconds: float) -> None:
        """Sleeps until there is news, and takes one piece of it from each host."""
        with selectors.PollSelector() as selector:
            for each in self.others if self.has_met else [self.listener, *self.others]:
                selector.register(each, selectors.EVENT_READ)
            ready = {key.fileobj for key, _ in selector.select(seconds)}
        speakers = [each for each in self.others if each in ready]
        # A host that had come and has now gone may only have heard of an absent one's end.
        for each in [each for each in speakers if each in self.absent] or speakers:
            if not self.loss:
                self.hear(each)

    @contextlib.contextmanager
    def waiting(self, step: str) -> Iterator[_absence.Absence]:
        """Publishes the wait. The kernel probes the other machines only meanwhile, so that a cut
        at another time leaves the connections whole."""
        for connection in self.others:
            for option, value in _KEEPALIVE.items():
                connection.setsockopt(socket.IPPROTO_TCP, option, value)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        try:
            with _absence.published(_absence.Absence(self.host, self.names, step)) as absence:
                yield absence
        finally:
            for connection in self.others:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 0)


_lobby: Lobby | None = None


def leave() -> None:
    global _lobby
    if _lobby:
        _lobby.close()
    _lobby = None


os.register_at_fork(after_in_child=leave)  # A child's copies would hide its parent's end.


def enter(host: int, address: str) -> Lobby:
    global _lobby
    leave()
    _lobby = Lobby(host, address)
    return _lobby


def _start(call: Callable[[], Any]) -> concurrent.futures.Future[Any]:
    outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def watch(step: str, call: Callable[[], Any], seconds: float = math.inf) -> Any:
    """Makes a call of JAX's that waits for all the hosts, on a thread that is left if one is lost.

    After a Ctrl-C the call goes on, and the next watch of the same step takes it up.
    """
    lobby = _lobby
    if not lobby or len(lobby.names) < 2:
        return call()
    outcome = lobby.calls[step] = lobby.calls.get(step) or _start(call)
    deadline = time.monotonic() + seconds
    try:
        with lobby.waiting(step) as absence:
            while not lobby.loss and not concurrent.futures.wait([outcome], 0.1).done:
                if time.monotonic() > deadline:
                    raise Error(f"DEADLINE_EXCEEDED: after {seconds} s, {absence}")
                absence.remind()
                lobby.listen(0)
            if not concurrent.futures.wait([outcome], LAST_REPLY_SECONDS).done:
                raise Error(f"UNAVAILABLE: {lobby.loss}")
    except KeyboardInterrupt:
        # A thread that returned from jaxlib while Python was exiting would abort the process.
        atexit.register(concurrent.futures.wait, [outcome], LAST_REPLY_SECONDS)
        raise
    del lobby.calls[step]
    if outcome.exception():
        leave()  # The others would wait for this host.
    return outcome.result()


def await_others() -> None:
    """Waits, for any length of time, until all the hosts want the chips, or one of them is lost."""
    lobby = _lobby
    if not lobby or not lobby.names or lobby.has_met:
        return
    with lobby.waiting("use the chips") as absence:
        while True:
            for visitor in lobby.accept():
                with contextlib.suppress(OSError):
                    visitor.send(b"!", socket.MSG_NOSIGNAL)
            if lobby.loss:
                raise Error(f"UNAVAILABLE: {lobby.loss}")
            absence.absent = sorted(lobby.others[each] for each in lobby.absent)
            if not absence.absent:
                lobby.has_met = True
                lobby.listener.close()
                return
            absence.remind()
            lobby.listen(1)
