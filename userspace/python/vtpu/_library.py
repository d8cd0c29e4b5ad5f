# SPDX-License-Identifier: MIT
"""The calls of the plugin and of libvtpu, which it brings with it, through ctypes."""

import ctypes
import functools
import importlib
import os
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

_SECRET_SIZE = 1025  # VTPU_SECRET_SIZE, of <vtpu/settings.h>


class Error(RuntimeError):
    """A failure that the library reported."""


class ChipInfo(ctypes.Structure):
    """vtpu_chip_info, of <vtpu/client.h>."""

    _fields_ = [
        ("size", c_size_t),
        *((name, c_uint32) for name in ("x", "y", "cores", "resets")),
        *((name, c_uint64) for name in ("hbm_size", "hbm_free", "bytes_in_use")),
        *((name, c_uint64) for name in ("peak_bytes_in_use", "bytes_reserved")),
        *((name, c_uint64) for name in ("host_bytes_reserved", "driver_allocations")),
        ("_host_memory", c_uint64 * 4),
        ("_slice_z_and_vmem", c_uint32 * 6),
        ("host", c_uint64),
    ]

    @classmethod
    def tagged(cls) -> "ChipInfo":
        return cls(size=ctypes.sizeof(cls))

    def as_dict(self) -> dict[str, Any]:
        names = [field[0] for field in self._fields_[1:]]
        return {name: getattr(self, name) for name in names if not name.startswith("_")}


class _ChipProgress(ctypes.Structure):
    _fields_ = [("chip", c_uint32), ("activity", c_int), ("peer", c_uint32), ("missing", c_bool)]


class Progress(ctypes.Structure):
    """vtpu_progress, of <vtpu/event.h>."""

    _fields_ = [
        ("size", c_size_t),
        ("count", c_uint32),
        ("chips", _ChipProgress * 16),
        ("text", ctypes.c_char * 1024),
        ("all_count", c_uint64),
        ("all_chips", _ChipProgress * 64),
    ]


# Each call's result, and then its arguments.
_SIGNATURES: dict[str, list[Any]] = {
    "GetPjrtApi": [c_void_p],
    "vtpu_pjrt_client": [c_void_p],
    "vtpu_pjrt_cancel": [c_void_p],
    "vtpu_pjrt_listen": [None, c_uint32],
    "vtpu_pjrt_hear": [c_bool, c_bool, c_bool],
    "vtpu_pjrt_was_aborted": [c_bool],
    "vtpu_pjrt_lengthen_profiler": [None],
    "vtpu_pjrt_survey": [c_void_p, c_char_p, c_size_t, ctypes.POINTER(c_uint32)],
    "vtpu_pjrt_set_inspector": [None, c_void_p],
    "vtpu_pjrt_set_cache": [c_void_p, c_char_p, c_bool],
    "vtpu_pjrt_take_cache_count": [c_uint32, c_bool],
    "vtpu_pjrt_exit": [None, c_bool],
    "vtpu_pjrt_relay": [c_void_p, c_int, c_int],
    "vtpu_pjrt_serve": [c_void_p, c_int, c_int],
    "vtpu_pjrt_serve_at_exit": [None, c_uint32],
    "vtpu_settings_read_secret": [c_void_p, c_char_p],
    "vtpu_client_host_index": [c_uint32, c_void_p],
    "vtpu_client_host_count": [c_uint32, c_void_p],
    "vtpu_client_host_name": [c_char_p, c_void_p, c_uint32],
    "vtpu_client_host_status": [c_void_p, c_void_p, c_uint32],
    "vtpu_client_progress": [c_void_p, c_void_p, ctypes.POINTER(Progress)],
    "vtpu_client_initialize": [c_void_p, c_void_p],
    "vtpu_client_status": [c_void_p, c_void_p],
    "vtpu_client_inject_fault": [c_void_p, c_void_p, c_uint32, c_char_p, c_uint64],
    "vtpu_client_chip_count": [c_uint32, c_void_p],
    "vtpu_client_chip_info": [c_void_p, c_void_p, c_uint32, ctypes.POINTER(ChipInfo)],
    "vtpu_client_backend": [c_int, c_void_p],
    "vtpu_client_cancel_policy": [c_int, c_void_p],
    "vtpu_hosts_check_near": [c_void_p],
    "vtpu_backend_name": [c_char_p, c_int],
    "vtpu_cancel_policy_name": [c_char_p, c_int],
    "vtpu_status_message": [c_char_p, c_void_p],
    "vtpu_status_free": [None, c_void_p],
}


@functools.cache
def plugin() -> ctypes.CDLL:
    """The plugin that JAX has loaded, or will."""
    path = os.environ.get("TPU_LIBRARY_PATH", "")
    if not os.path.basename(path).startswith("libvtpu_pjrt"):
        raise Error("JAX is not pointed at vtpu: run Python under `vtpu exec`")
    loaded = ctypes.CDLL(path)
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def library() -> ctypes.CDLL:
    """The plugin that JAX has loaded, with a client."""
    if not plugin().vtpu_pjrt_client():
        importlib.import_module("jax").devices("tpu")
    return plugin()


def message_of(status: int | None) -> str | None:
    """Frees a status, and gives its message, or None for success."""
    if not status:
        return None
    message: bytes = plugin().vtpu_status_message(status)
    plugin().vtpu_status_free(status)
    return message.decode(errors="replace")


def check(status: int | None) -> None:
    message = message_of(status)
    if message is not None:
        raise Error(message)


def secret() -> bytes:
    """The job's secret, which is empty if none is set."""
    text = ctypes.create_string_buffer(_SECRET_SIZE)
    check(plugin().vtpu_settings_read_secret(text))
    return text.value


def lost_hosts() -> dict[int, str]:
    """Why each host that has ended or been cut off is lost. With no client, none is."""
    client = plugin().vtpu_pjrt_client()
    hosts = range(plugin().vtpu_client_host_count(client) if client else 0)
    causes = {host: message_of(plugin().vtpu_client_host_status(client, host)) for host in hosts}
    return {host: cause for host, cause in causes.items() if cause}
