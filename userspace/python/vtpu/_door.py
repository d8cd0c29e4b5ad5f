# SPDX-License-Identifier: MIT
"""The door, which host 0 keeps at the coordinator's address. The other hosts are its guests.

JAX's coordinator serves whoever connects, and cannot say who is missing. So it listens only where
host 0 can reach it, and is given the connections that have come through the door:

1. Host 0 sends `_HELLO` and a nonce. A guest answers with a greeting: its own nonce, its place and
   its card, and a MAC of all that under the job's secret. Host 0 proves itself in turn.
2. Host 0 sends news, as JSON after its length: who is absent, or an error.
3. Once all have come, the news calls the roll, and each guest answers with a byte. JAX's own
   connection would time out for a host that was stopped as it waited.
4. The last news has every host's card. JAX's own bytes follow it, and the door closes.

As in JAX, a host may end and be started again while others are absent. One that this machine's
`vtpu exec` has seen end will not be, so that fails the wait at once.
"""

import contextlib
import hmac
import ipaddress
import json
import os
import selectors
import socket
import sys
import time
from typing import Any, NamedTuple

from vtpu import _absence
from vtpu._library import Error, secret

_HELLO = b"vtpu door 1\n"
_NONCE_SIZE = _MAC_SIZE = 32
_GREETING_SIZE = 1024
_LENGTH_SIZE = 4
_MOST_STRANGERS = 256
_LOOK_SECONDS = 0.1
_CONNECT_SECONDS = 3


class Card(NamedTuple):
    """What a host is called in messages, and where its lobby listens."""

    name: str
    address: str
    port: int


class Wait(_absence.Absence):
    """One host's wait at the door, from either side."""

    def __init__(self, host: int, count: int, card: Card, seconds: float) -> None:
        names = [card.name if other == host else f"host {other}" for other in range(count)]
        super().__init__(host, names, "call jax.distributed.initialize()")
        self.absent = [0] if host else list(range(1, count))
        self.count, self.card, self.seconds = count, card, seconds
        self.deadline = time.monotonic() + seconds
        self.secret = secret()
        self.obstacle = ""  # a likely cause of the wait, for the message at the deadline

    def prove(self, role: bytes, nonce: bytes, greeting: bytes) -> bytes:
        return hmac.digest(self.secret, _HELLO + role + nonce + greeting[:-_MAC_SIZE], "sha256")

    def tell_of_leaving(self, host: int) -> None:
        print(f"vtpu: {self.names[host]} has left before all the hosts had come", file=sys.stderr)

    def check(self) -> None:
        """Raises if there is no point in waiting on."""
        folder = os.environ.get("VTPU_STORE")
        if folder and os.environ.get("VTPU_HOSTS") == str(self.count):
            with contextlib.suppress(OSError):
                ended = os.readlink(f"{folder}/ended")  # of support/folder_store.c
                raise Error(f"UNAVAILABLE: {ended} ended before all the hosts had met")
        if time.monotonic() > self.deadline:
            cause = self.obstacle and f": {self.obstacle}"
            raise Error(f"DEADLINE_EXCEEDED: after {self.seconds} s, {self}{cause}")
        self.remind()


# ---- Host 0 ----


def _tell(guest: socket.socket, **news: Any) -> None:
    """Hangs up on a guest that cannot take the news, which then comes again if it can."""
    text = json.dumps(news).encode()
    try:
        guest.sendall(len(text).to_bytes(_LENGTH_SIZE, "big") + text, socket.MSG_NOSIGNAL)
    except OSError:
        with contextlib.suppress(OSError):
            guest.shutdown(socket.SHUT_RDWR)


class _Door:
    def __init__(self, wait: Wait, listener: socket.socket) -> None:
        self.wait, self.listener = wait, listener
        self.strangers: dict[socket.socket, bytes] = {}  # each one's nonce and then its greeting
        self.guests: dict[int, socket.socket] = {}
        self.unanswered: set[int] = set()  # the guests that have yet to answer the roll call
        self.cards = {0: wait.card}

    def accept(self) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            stranger = self.listener.accept()[0]
            stranger.setblocking(False)
            self.strangers[stranger] = os.urandom(_NONCE_SIZE)
            stranger.send(_HELLO + self.strangers[stranger], socket.MSG_NOSIGNAL)

    def drop(self, stranger: socket.socket) -> None:
        del self.strangers[stranger]
        stranger.close()

    def read_greeting(self, stranger: socket.socket) -> bytes:
        """Takes what has come, and gives the greeting once that is whole and proven."""
        missing = _NONCE_SIZE + _GREETING_SIZE - len(self.strangers[stranger])
        if not (piece := stranger.recv(missing)):
            raise ConnectionResetError
        known = self.strangers[stranger] = self.strangers[stranger] + piece
        if len(piece) < missing:
            return b""
        nonce, greeting = known[:_NONCE_SIZE], known[_NONCE_SIZE:]
        if hmac.compare_digest(greeting[-_MAC_SIZE:], self.wait.prove(b"guest", nonce, greeting)):
            stranger.send(self.wait.prove(b"door", nonce, greeting), socket.MSG_NOSIGNAL)
            return greeting
        if not self.wait.obstacle:
            self.wait.obstacle = f"a process at {stranger.getpeername()[0]} has another secret"
            print(f"vtpu: {self.wait.obstacle}, and was refused", file=sys.stderr)
        stranger.send(bytes(_MAC_SIZE), socket.MSG_NOSIGNAL)
        raise ConnectionRefusedError

    def admit(self, guest: socket.socket, host: int, count: int, card: Card) -> None:
        if earlier := self.guests.get(host):
            _tell(earlier, error=f"ALREADY_EXISTS: another process has come as {card.name}")
            earlier.close()
        self.guests[host], self.cards[host] = guest, card
        if count != self.wait.count:
            raise Error(
                f"INVALID_ARGUMENT: {card.name} was told of {count} hosts, and "
                f"{self.wait.card.name} of {self.wait.count}"
            )
        self.wait.names[host] = card.name

    def hear_stranger(self, stranger: socket.socket) -> None:
        try:
            greeting = self.read_greeting(stranger)
        except OSError:
            self.drop(stranger)
            return
        if greeting:
            del self.strangers[stranger]
            host, count, card = json.loads(greeting[_NONCE_SIZE:-_MAC_SIZE])
            self.admit(stranger, host, count, Card(*card))

    def hear_guest(self, host: int) -> None:
        with contextlib.suppress(OSError):
            if self.guests[host].recv(1):
                self.unanswered.discard(host)
                return
        self.guests.pop(host).close()
        self.wait.tell_of_leaving(host)

    def spread_news(self, have_guests_changed: bool) -> None:
        missing = [host for host in range(1, self.wait.count) if host not in self.guests]
        calls_roll = have_guests_changed and not missing
        if calls_roll:
            self.unanswered = set(self.guests)
        earlier, self.wait.absent = self.wait.absent, missing or sorted(self.unanswered)
        if self.wait.absent and (have_guests_changed or self.wait.absent != earlier):
            for guest in self.guests.values():
                _tell(guest, absent=self.wait.absent, door=self.wait.card.name, roll=calls_roll)

    def serve(self) -> None:
        """Sleeps for a moment at most, and acts on whatever has happened."""
        with selectors.PollSelector() as selector:
            for each in self.listener, *self.strangers, *self.guests.values():
                selector.register(each, selectors.EVENT_READ)
            ready = {key.fileobj for key, _ in selector.select(_LOOK_SECONDS)}
        before = dict(self.guests)
        for host in [host for host, guest in before.items() if guest in ready]:
            self.hear_guest(host)
        for stranger in [each for each in self.strangers if each in ready]:
            self.hear_stranger(stranger)
        if self.listener in ready:
            self.accept()
        if len(self.strangers) > _MOST_STRANGERS:
            self.drop(next(iter(self.strangers)))
        self.spread_news(self.guests != before)


def _listen(wait: Wait, name: str, port: int) -> socket.socket:
    try:
        if name == "::" and not socket.has_dualstack_ipv6():
            name = "0.0.0.0"
        found = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)
        family, _, _, _, place = min(found, key=lambda each: each[0])
        if not wait.secret and wait.count > 1 and not ipaddress.ip_address(place[0]).is_loopback:
            raise Error(
                f"FAILED_PRECONDITION: a coordinator at {name} needs a secret: give every host the "
                "same VTPU_SECRET or VTPU_SECRET_FILE"
            )
        listener = socket.create_server(place, family=family, dualstack_ipv6=name == "::")
    except OSError as error:
        raise Error(f"UNAVAILABLE: cannot be the coordinator at {name}:{port}: {error}") from None
    listener.setblocking(False)
    return listener


def keep(wait: Wait, name: str, port: int) -> tuple[list[socket.socket], list[Card]]:
    """Waits for all the other hosts. Gives their connections, and every host's card."""
    with _listen(wait, name, port) as listener:
        door = _Door(wait, listener)
        try:
            while wait.absent:
                wait.check()
                door.serve()
        except BaseException as failure:
            for guest in door.guests.values():
                if isinstance(failure, Error):
                    _tell(guest, error=str(failure))
                guest.close()
            raise
        finally:
            for stranger in door.strangers:
                stranger.close()
    return list(door.guests.values()), [door.cards[host] for host in range(wait.count)]


def let_in(guest: socket.socket, cards: list[Card]) -> None:
    _tell(guest, cards=cards)


# ---- A guest ----


def _receive(wait: Wait, door: socket.socket, size: int) -> bytes:
    received = b""
    while len(received) < size:
        try:
            piece = door.recv(size - len(received))
        except TimeoutError as error:
            if error.errno:
                raise
            wait.check()
            continue
        if not piece:
            raise ConnectionResetError("it has hung up")
        received += piece
    return received


def _greet(wait: Wait, door: socket.socket, where: str) -> None:
    if _receive(wait, door, len(_HELLO)) != _HELLO:
        raise Error(f"FAILED_PRECONDITION: what answers at {where} is not this release of vtpu")
    nonce = _receive(wait, door, _NONCE_SIZE)
    place = json.dumps([wait.host, wait.count, wait.card]).encode()
    greeting = (os.urandom(_NONCE_SIZE) + place).ljust(_GREETING_SIZE)
    proof = wait.prove(b"guest", nonce, greeting)
    door.sendall(greeting[:-_MAC_SIZE] + proof, socket.MSG_NOSIGNAL)
    answer = _receive(wait, door, _MAC_SIZE)
    if not hmac.compare_digest(answer, wait.prove(b"door", nonce, greeting)):
        raise Error(
            f"PERMISSION_DENIED: host 0, at {where}, does not have the same secret as "
            f"{wait.card.name}"
        )


def _await_cards(wait: Wait, door: socket.socket) -> list[Card]:
    while True:
        length = int.from_bytes(_receive(wait, door, _LENGTH_SIZE), "big")
        news = json.loads(_receive(wait, door, length))
        if "error" in news:
            raise Error(news["error"])
        if "cards" in news:
            return [Card(*card) for card in news["cards"]]
        if news["roll"]:
            door.sendall(b"!", socket.MSG_NOSIGNAL)
        wait.absent = [host for host in news["absent"] if host != wait.host]
        wait.names[0], wait.obstacle = news["door"], ""


def knock(wait: Wait, name: str, port: int) -> tuple[socket.socket, list[Card]]:
    """Waits for all the other hosts. Gives the connection to host 0, and every host's card."""
    where = f"{name}:{port}"
    while True:
        try:
            with socket.create_connection((name, port), _CONNECT_SECONDS) as door:
                wait.obstacle = f"nothing answers at {where}"
                door.settimeout(_LOOK_SECONDS)
                _greet(wait, door, where)
                cards = _await_cards(wait, door)
                wait.absent = []
                return door.dup(), cards
        except OSError as error:
            if wait.absent != [0]:
                wait.tell_of_leaving(0)
            wait.absent, wait.obstacle = [0], f"cannot reach {where}: {error}"
            is_quick = isinstance(error, ConnectionRefusedError)
        wait.check()
        time.sleep(0.05 if is_quick else 0.5)
