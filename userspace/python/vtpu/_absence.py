# SPDX-License-Identifier: MIT
"""Whom this host waits for before it has chips, when the library cannot yet say."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

_REMIND_SECONDS = 60


class Absence:
    """The other hosts that have yet to take one step, such as "use the chips", if that is known."""

    def __init__(self, host: int, names: list[str], step: str) -> None:
        self.host, self.names, self.step = host, names, step
        self.absent: list[int] = []
        self.remind_at = time.monotonic() + _REMIND_SECONDS

    def __str__(self) -> str:
        others = ", ".join(self.names[other] for other in self.absent) or "the other hosts"
        return f"{self.names[self.host]} waits for {others} to {self.step}"

    def remind(self) -> None:
        """Tells the user, once, of a wait that has grown long."""
        if time.monotonic() > self.remind_at:
            self.remind_at = float("inf")
            print(f"vtpu: {self}", file=sys.stderr)


_current: Absence | None = None


@contextlib.contextmanager
def published(absence: Absence) -> Iterator[Absence]:
    """Has `status` describe the absence meanwhile."""
    global _current
    outer, _current = _current, absence
    try:
        yield absence
    finally:
        _current = outer


def status() -> dict[str, Any] | None:
    """What vtpu.status() gives while a thread waits for other hosts; otherwise None."""
    absence = _current
    if not absence:
        return None
    awaited = {absence.host: list(absence.absent)}
    hosts = [
        {"host": host, "name": name, "chips": [], "lost": None, "waits_for": awaited.get(host, [])}
        for host, name in enumerate(absence.names)
    ]
    return {
        "state": "starting",
        **dict.fromkeys(("cause", "backend", "policy")),
        "chips": [],
        "host": absence.host,
        "hosts": hosts,
        "waiting": str(absence),
    }
