# SPDX-License-Identifier: MIT
"""Cancel, recover and inject faults on the chips that JAX is using.

Run Python under `vtpu exec`. Each function works on JAX's own client, which it starts if need be,
on either transport and from any thread. Failures raise `vtpu.Error`.
"""

import contextlib
import ctypes
import importlib
from typing import Any

from vtpu import _absence
from vtpu._library import ChipInfo, Error, Progress, check, library, lost_hosts, message_of

__all__ = ["Error", "cancel", "fault", "initialize", "status"]

_LINKS = ("x+", "x-", "y+", "y-")
# Of enum vtpu_activity, in <vtpu/event.h>.
_FINISHED = 0
_WAITING = 5, 6  # for a peer, or for a link to it
_ABSENT = 7, 8  # Its host has not launched it, or does not answer.


def cancel() -> None:
    """Cancels all that JAX has launched, by the policy in VTPU_CANCEL_POLICY.

    The default policy closes the chips, unlike Ctrl-C: work then fails until `initialize()`.
    It closes those of every host.
    """
    check(library().vtpu_pjrt_cancel())


def initialize() -> None:
    """Opens the chips again after a cancel, a fault, a reset or a replug.

    If there are several hosts, each must call this, and it waits for the others.
    """
    vtpu = library()
    client = vtpu.vtpu_pjrt_client()
    was_closed = message_of(vtpu.vtpu_client_status(client)) is not None
    check(vtpu.vtpu_client_initialize(client))
    if was_closed:
        # JAX still holds the failures of the effects that the close ended.
        jax = importlib.import_module("jax")
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.effects_barrier()


def fault(kind: str, chip: int = 0, argument: int | str = 0, *, host: int | None = None) -> None:
    """Injects a fault of a kind that `vtpu fault` knows, such as "stop-heartbeat".

    `argument` is a core, a count, or a link such as "x+". Through the driver this needs root.

    "kill-host", "stall-host", "cut-host" and "mend-host" strike `host`, or else the host that has
    `chip`. A stall or a cut lasts for `argument` ms, or if that is 0 until it is mended.
    """
    if host is not None:
        owned = [each["chip"] for each in _describe_chips() if each.get("host") == host]
        if not owned:
            raise Error(f"there is no host {host!r}")
        if chip and chip not in owned:
            raise Error(f"host {host} has the chips {owned}, and not chip {chip}")
        chip = chip or owned[0]
    if isinstance(argument, str):
        if argument not in _LINKS:
            raise Error(f"{argument!r} is not a link: expected one of {', '.join(_LINKS)}")
        argument = _LINKS.index(argument)
    if not (0 <= chip < 2**32 and 0 <= argument < 2**64) or "\0" in kind:
        raise Error(f"cannot inject {kind!r} into chip {chip} with the argument {argument}")
    vtpu = library()
    check(vtpu.vtpu_client_inject_fault(vtpu.vtpu_pjrt_client(), chip, kind.encode(), argument))


def _describe_chips() -> list[dict[str, Any]]:
    vtpu = library()
    client = vtpu.vtpu_pjrt_client()
    chips = []
    for chip in range(vtpu.vtpu_client_chip_count(client)):
        info = ChipInfo.tagged()
        problem = message_of(vtpu.vtpu_client_chip_info(client, chip, info))
        chips.append({"chip": chip, **({"error": problem} if problem else info.as_dict())})
    return chips


def _describe_hosts(chips: list[dict[str, Any]], progress: Progress) -> list[dict[str, Any]]:
    vtpu = library()
    client = vtpu.vtpu_pjrt_client()
    lost = lost_hosts()
    working = progress.all_chips[: progress.all_count]
    host_of = [chip.get("host") for chip in chips]
    late = {host_of[each.chip] for each in working if each.missing or each.activity in _ABSENT}
    hosts = []
    for host in range(vtpu.vtpu_client_host_count(client)):
        own = [each for each in working if host_of[each.chip] == host]
        awaited = {host_of[each.peer] for each in own if each.activity in _WAITING}
        if host not in late and any(each.activity != _FINISHED for each in own):
            awaited |= late
        hosts.append(
            {
                "host": host,
                "name": vtpu.vtpu_client_host_name(client, host).decode(errors="replace"),
                "chips": [chip for chip, owner in enumerate(host_of) if owner == host],
                "lost": lost.get(host),
                "waits_for": sorted(awaited - {host, None}),
            }
        )
    return hosts


def status() -> dict[str, Any]:
    """Says whether the chips take work ("open" or "closed", and why), and describes each.

    "waiting" says in words who waits for whom in the oldest unfinished collective, or is None.
    "hosts" says the same of each host, and why it is lost if it is. "host" is the one that asks.
    While another thread waits for hosts to join, the state is "starting" and there are no chips.
    """
    if starting := _absence.status():
        return starting
    vtpu = library()
    client = vtpu.vtpu_pjrt_client()
    cause = message_of(vtpu.vtpu_client_status(client))
    progress = Progress(size=ctypes.sizeof(Progress))
    check(vtpu.vtpu_client_progress(client, progress))
    chips = _describe_chips()
    return {
        "state": "closed" if cause else "open",
        "cause": cause,
        "backend": vtpu.vtpu_backend_name(vtpu.vtpu_client_backend(client)).decode(),
        "policy": vtpu.vtpu_cancel_policy_name(vtpu.vtpu_client_cancel_policy(client)).decode(),
        "chips": chips,
        "host": vtpu.vtpu_client_host_index(client),
        "hosts": _describe_hosts(chips, progress),
        "waiting": progress.text.decode(errors="replace") if progress.all_count else None,
    }
