# SPDX-License-Identifier: MIT
"""Makes `jax.effects_barrier()` report a failure once. JAX calls `initialize` as it starts.

JAX keeps the outcome of each device's last launch that had effects, and forgets those only after a
barrier that succeeds. So one failure would be raised by every later barrier, and again at exit.
"""

import importlib
from typing import Any

from vtpu._library import plugin


def _wait_and_forget(tokens: Any) -> None:
    runtime_error = importlib.import_module("jax.errors").JaxRuntimeError
    failures = []
    for token in [*tokens.current_tokens.values(), *tokens.output_runtime_tokens.values()]:
        try:
            token.block_until_ready()
        except runtime_error as failure:
            # What Ctrl-C cancelled was reported then.
            if not (str(failure).startswith("CANCELLED") and plugin().vtpu_pjrt_was_aborted()):
                failures.append(failure)
    tokens.clear()
    if failures:
        raise failures[0]


def initialize() -> None:
    # These names are JAX's own, so a release that lacks them keeps the barrier that it has.
    kind = getattr(importlib.import_module("jax._src.dispatch"), "RuntimeTokenSet", None)
    if kind and vars(kind()).keys() == {"current_tokens", "output_runtime_tokens"}:
        kind.block_until_ready = _wait_and_forget
