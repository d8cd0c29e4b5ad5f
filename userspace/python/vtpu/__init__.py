# SPDX-License-Identifier: MIT
"""Cancel, recover and inject faults on the chips that JAX is using.

Run Python under `vtpu exec`. Each function works on JAX's own client, which it starts if need be,
on either transport and from any thread. Failures raise `vtpu.Error`.
"""

import contextlib
import importlib
from typing import Any

from vtpu._library import ChipInfo, Error, check, library, message_of

__all__ = ["Error", "cancel", "fault", "initialize", "status"]

_LINKS = ("x+", "x-", "y+", "y-")


def cancel() -> None:
    """Cancels all that JAX has launched, by the policy in VTPU_CANCEL_POLICY.

    The default policy closes the chips, unlike Ctrl-C: work then fails until `initialize()`.
    """
    check(library().vtpu_pjrt_cancel())


def initialize() -> None:
    """Opens the chips again after a cancel, a fault, a reset or a replug."""
    vtpu = library()
    client = vtpu.vtpu_pjrt_client()
    was_closed = message_of(vtpu.vtpu_client_status(client)) is not None
    check(vtpu.vtpu_client_initialize(client))
    if was_closed:
        # JAX still holds the failures of the effects that the close ended.
        jax = importlib.import_module("jax")
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.effects_barrier()


def fault(kind: str, chip: int = 0, argument: int | str = 0) -> None:
    """Injects a fault of a kind that `vtpu fault` knows, such as "stop-heartbeat".

    `argument` is a core, a count, or a link such as "x+". Through the driver this needs root.
    """
    if isinstance(argument, str):
        if argument not in _LINKS:
            raise Error(f"{argument!r} is not a link: expected one of {', '.join(_LINKS)}")
        argument = _LINKS.index(argument)
    if not (0 <= chip < 2**32 and 0 <= argument < 2**64) or "\0" in kind:
        raise Error(f"cannot inject {kind!r} into chip {chip} with the argument {argument}")
    vtpu = library()
    check(vtpu.vtpu_client_inject_fault(vtpu.vtpu_pjrt_client(), chip, kind.encode(), argument))


def status() -> dict[str, Any]:
    """Says whether the chips take work ("open" or "closed", and why), and describes each."""
    vtpu = library()
    client = vtpu.vtpu_pjrt_client()
    cause = message_of(vtpu.vtpu_client_status(client))
    chips = []
    for chip in range(vtpu.vtpu_client_chip_count(client)):
        info = ChipInfo.tagged()
        problem = message_of(vtpu.vtpu_client_chip_info(client, chip, info))
        chips.append({"chip": chip, **({"error": problem} if problem else info.as_dict())})
    return {
        "state": "closed" if cause else "open",
        "cause": cause,
        "backend": vtpu.vtpu_backend_name(vtpu.vtpu_client_backend(client)).decode(),
        "policy": vtpu.vtpu_cancel_policy_name(vtpu.vtpu_client_cancel_policy(client)).decode(),
        "chips": chips,
    }
