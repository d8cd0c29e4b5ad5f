# SPDX-License-Identifier: MIT
"""How a host gets to JAX's coordinator: through the door, into the lobby, and then over a relay.

    a host's client - relay - (the network, from _door.py) - relay - the service in host 0

The relays are in pjrt/coordinator.c. _lobby.py notices a host that ends once all have come.
"""

import contextlib
import os
import socket
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from vtpu import _door, _lobby
from vtpu._library import check, plugin


@contextlib.contextmanager
def _private_socket_name() -> Iterator[str]:
    """A short name that only this user can reach meanwhile, and nobody afterwards."""
    with tempfile.TemporaryDirectory(prefix="vtpu-") as path:
        folder = os.open(path, os.O_PATH)
        try:
            yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
        finally:
            os.close(folder)


def _connect(name: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(name)
    return connection


def _hand_over(connection: socket.socket) -> int:
    if connection.family != socket.AF_UNIX:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection.detach()


class Joining:
    """The sockets of one call of jax.distributed.initialize()."""

    def __init__(self, host: int, count: int, own_address: str, seconds: float) -> None:
        self.lobby = _lobby.enter(host, own_address)
        self.wait = _door.Wait(host, count, self.lobby.card, seconds)
        self.coordinator: socket.socket | None = None

    def serve(self, name: str, port: int, make_service: Callable[[str], Any]) -> Any:
        """Host 0's own step. Once all the others have come, starts the service for them alone."""
        guests, cards = _door.keep(self.wait, name, port)
        with _private_socket_name() as private:
            service = make_service(f"unix:{private}")
            for guest in guests:
                _door.let_in(guest, cards)
                check(plugin().vtpu_pjrt_serve(_connect(private).detach(), _hand_over(guest)))
            self.coordinator = _connect(private)
        self.lobby.visit(cards)
        return service

    def relay_to(self, name: str, port: int) -> str:
        """Once all the hosts have come, gives an address by which JAX reaches the coordinator."""
        if not self.coordinator:
            self.coordinator, cards = _door.knock(self.wait, name, port)
            self.lobby.visit(cards)
        relay = f"vtpu-relay-{os.urandom(16).hex()}"
        with socket.socket(socket.AF_UNIX) as listener:
            listener.setblocking(True)  # whatever the program's default timeout
            listener.bind(f"\0{relay}")
            listener.listen()
            check(plugin().vtpu_pjrt_relay(listener.detach(), _hand_over(self.coordinator)))
        return f"unix-abstract:{relay}"
