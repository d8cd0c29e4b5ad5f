# SPDX-License-Identifier: MIT
"""The door before JAX's coordinator. Each host is a thread here, and none starts JAX."""

import contextlib
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import vtpu
from vtpu import _door

LOOPBACK = "127.0.0.1"


def card(host):
    return _door.Card(f"host {host} (node{host})", LOOPBACK, host)


@pytest.fixture
def start(port):
    """Starts a host. Gives its future, whose `wait` is that host's."""
    waits = []

    def start_host(host, count=2, secret=b"the job's secret"):
        wait = _door.Wait(host, count, card(host), 500)
        wait.secret = secret
        waits.append(wait)
        outcome = pool.submit(_door.knock if host else _door.keep, wait, LOOPBACK, port)
        outcome.wait = wait
        return outcome

    with ThreadPoolExecutor(64) as pool:
        yield start_host
        for wait in waits:
            wait.deadline = 0


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def assert_all_meet(hosts):
    """Each must have all the cards, and a connection on which nothing of the door's is left."""
    guests, cards = hosts[0].result()
    assert cards == [card(host) for host in range(len(hosts))]
    for guest in guests:
        with guest:
            _door.let_in(guest, cards)
            guest.send(b"JAX's own")
    for door, told in (host.result() for host in hosts[1:]):
        assert told == cards
        with door:
            door.settimeout(200)
            assert door.recv(100) == b"JAX's own"


def connect(port):
    while True:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection((LOOPBACK, port), 200)
        time.sleep(0.005)


def test_a_whole_pod_meets_although_host_0_is_the_last(start):
    assert_all_meet([start(host, 64) for host in reversed(range(64))][::-1])


def test_every_host_hears_who_never_came(start):
    door, guest = start(0, 4), start(2, 4)
    wait_until(lambda: guest.wait.absent == [1, 3])
    assert str(guest.wait).startswith("host 2 (node2) waits for host 1, host 3 to call")
    door.wait.deadline = 0
    for host in door, guest:
        with pytest.raises(vtpu.Error, match=r"^DEADLINE_EXCEEDED.* waits for host 1, host 3 to"):
            host.result()


def test_a_guest_says_where_it_looked_for_host_0(start, port):
    guest = start(1)
    guest.wait.deadline = 0
    with pytest.raises(vtpu.Error, match=f"host 0 .*: cannot reach {LOOPBACK}:{port}: .*refused"):
        guest.result()


def test_a_guest_may_leave_and_come_again(start, capsys):
    door, first = start(0, 3), start(1, 3)
    wait_until(lambda: first.wait.absent == [2])
    first.wait.deadline = 0
    wait_until(lambda: door.wait.absent == [1, 2])
    assert_all_meet([door, start(1, 3), start(2, 3)])
    assert "host 1 (node1) has left" in capsys.readouterr().err


def test_host_0_may_leave_and_come_again(start, capsys):
    def interrupt():
        raise KeyboardInterrupt

    door, guest = start(0, 3), start(1, 3)
    wait_until(lambda: guest.wait.absent == [2])
    door.wait.check = interrupt
    assert isinstance(door.exception(), KeyboardInterrupt)
    assert_all_meet([start(0, 3), guest, start(2, 3)])
    assert "host 0 (node0) has left" in capsys.readouterr().err


def test_a_guest_that_is_stopped_as_it_waits_is_absent(start):
    is_stopped, resume = threading.Event(), threading.Event()
    door, stopped = start(0, 3), start(1, 3)
    wait_until(lambda: stopped.wait.absent == [2])
    stopped.wait.remind = lambda: (is_stopped.set(), resume.wait(200))
    is_stopped.wait()
    last = start(2, 3)
    wait_until(lambda: last.wait.absent == door.wait.absent == [1])
    assert not door.done()
    resume.set()
    assert_all_meet([door, stopped, last])


def test_a_door_beyond_loopback_needs_a_secret(port):
    wait = _door.Wait(0, 2, card(0), 0)
    wait.secret = b""
    with pytest.raises(vtpu.Error, match=r"at 192\.0\.2\.1 needs a secret"):
        _door.keep(wait, "192.0.2.1", port)


def test_of_two_hosts_with_one_index_the_later_stays(start):
    door, first = start(0, 3), start(1, 3)
    wait_until(lambda: first.wait.absent == [2])
    second = start(1, 3)
    with pytest.raises(vtpu.Error, match="another process has come as host 1"):
        first.result()
    assert_all_meet([door, second, start(2, 3)])


def test_hosts_that_count_differently_both_say_so(start):
    for host in start(0, 2), start(2, 3):
        with pytest.raises(vtpu.Error, match=r"host 2 .* of 3 hosts, and host 0 .* of 2"):
            host.result()


@pytest.mark.parametrize("secret", [b"another job's secret", b""])
def test_another_secret_is_refused_and_does_not_fail_the_job(start, secret, capsys):
    door = start(0)
    with pytest.raises(vtpu.Error, match=r"^PERMISSION_DENIED: host 0, .* the same secret"):
        start(1, secret=secret).result()
    assert door.wait.absent == [1]
    assert_all_meet([door, start(1)])
    assert f"a process at {LOOPBACK} has another secret" in capsys.readouterr().err


def test_a_greeting_that_is_replayed_is_refused(start, port):
    with socket.create_server((LOOPBACK, port)) as recorder:
        guest = start(1)
        with recorder.accept()[0] as connection:
            connection.send(_door._HELLO + bytes(32))
            greeting = connection.recv(1024, socket.MSG_WAITALL)
            connection.send(greeting[-32:])
            with pytest.raises(vtpu.Error, match="PERMISSION_DENIED"):
                guest.result()
    door = start(0)
    with connect(port) as stranger:
        stranger.send(greeting)
        assert stranger.makefile("rb").read()[len(_door._HELLO) + 32 :] == bytes(32)
    assert_all_meet([door, start(1)])


def test_strangers_of_any_number_and_with_any_bytes_keep_no_host_out(start, port):
    rng, door = random.Random(1), start(0)
    with contextlib.ExitStack() as stack:
        for _ in range(2 * _door._MOST_STRANGERS):
            stranger = stack.enter_context(connect(port))
            assert stranger.recv(1) == _door._HELLO[:1]
            stranger.send(rng.randbytes(rng.choice([0, 0, 0, 1, 32, 1023, 1023, 1024, 5000])))
            if rng.random() < 0.1:
                stranger.close()
        assert door.wait.absent == [1]
        assert_all_meet([door, start(1)])


def test_a_port_that_serves_something_else_is_named(start, port):
    with socket.create_server((LOOPBACK, port)) as other:
        with pytest.raises(vtpu.Error, match=f"coordinator at {LOOPBACK}:{port}: .* in use"):
            start(0).result()
        guest = start(1)
        with other.accept()[0] as connection:
            connection.send(b"220 some other service\r\n")
            with pytest.raises(vtpu.Error, match=f"{port} is not this release of vtpu"):
                guest.result()
