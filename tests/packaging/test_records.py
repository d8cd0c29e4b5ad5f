#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""The ABI check fails on breaks and passes on additions: real headers, and a small library."""

import re
import shutil
from pathlib import Path

from command import Result, main
from outside import BUILD, ROOT, output, run

RECORDS = (ROOT / "scripts/abi/records", "--source", ".", "--library", "library.so")
UAPI, CLIENT = "uapi/drm/vtpu_accel.h", "userspace/include/vtpu/client.h"
LIBRARY = """
#include <vtpu/client.h>
struct vtpu_client { int inside; };
vtpu_status *vtpu_client_create(const vtpu_client_options *options, vtpu_client **out) { return 0; }
int vtpu_sample(int count) { return count; }
"""


def build() -> None:
    output("gcc", "-g", "-shared", "-fPIC", "-Iuserspace/include", "library.c", "-o", "library.so")


def record() -> None:
    shutil.copytree(ROOT / "uapi", "uapi")
    shutil.copytree(ROOT / "userspace/include", "userspace/include")
    Path("abi").mkdir()
    Path("library.c").write_text(LIBRARY)
    build()
    output(*RECORDS, "renew")


def check_after(*edits: tuple[str, str, str]) -> Result:
    """Each edit is a file, a pattern and its replacement. They are undone afterwards."""
    before = {name: Path(name).read_text() for name, _, _ in edits}
    for name, pattern, replacement in edits:
        text, count = re.subn(pattern, replacement, Path(name).read_text(), count=1, flags=re.S)
        assert count, pattern
        Path(name).write_text(text)
    build()
    result = run(*RECORDS, "check")
    for name, text in before.items():
        Path(name).write_text(text)
    return result


def test_additions_pass() -> None:
    record()
    result = check_after(
        (UAPI, r"(struct drm_vtpu_wait \{.*?)\};", r"\1 __u64 more; };"),
        (UAPI, r"(struct drm_vtpu_system_close \{.*?)__u32 pad;", r"\1 __u32 reason;"),
        (UAPI, r"#define DRM_VTPU_QUERY\b", r"#define DRM_VTPU_NEW 0x5f\n\g<0>"),
        (CLIENT, r"\} vtpu_client_options;", r"uint64_t more; \g<0>"),
        (CLIENT, r"VTPU_BACKEND_SIM = 2,", r"\g<0> VTPU_BACKEND_NEW = 99,"),
        ("library.c", "int inside;", "long first, inside;"),
        ("library.c", r"\Z", "void vtpu_new(void) {}"),
    )
    assert result.returncode == 0 and b"additions" in result.stdout, result


def test_each_break_fails_and_is_named() -> None:
    record()
    grown = (CLIENT, r"\} vtpu_client_options;", r"uint64_t more; \g<0>")
    for named, *edits in [
        ("DRM_IOCTL_VTPU_WAIT", (UAPI, r"(DRM_VTPU_WAIT\s+)0x09", r"\g<1>0x5f")),
        ("drm_vtpu_wait.seqno", (UAPI, r"struct drm_vtpu_wait \{", r"\g<0> __u64 first;")),
        ("drm_vtpu_array.count", (UAPI, r"__u32 count;", "__s32 count;")),
        ("for 32", (UAPI, r"(struct drm_vtpu_wait \{.*?)\};", r"\1 long more; };")),
        ("VTPU_REG_VERSION", ("uapi/vtpu/hw.h", r"(VTPU_REG_VERSION) 0x004", r"\1 0xffc")),
        ("VTPU_ISA_REG(1)", ("uapi/vtpu/isa.h", r"\(number\) << 1 \| 1", "(number) << 2 | 1")),
        ("INSTRUCTIONS DMA", ("uapi/vtpu/isa.h", "to_axis, to_step", "to_step, to_axis")),
        ("VTPU_BACKEND_SIM", (CLIENT, "VTPU_BACKEND_SIM = 2", "VTPU_BACKEND_SIM = 7")),
        ("VTPU_TERMINATE_STATUS", (CLIENT, r"#define VTPU_TERMINATE_STATUS 42", "")),
        ("options.chips", (CLIENT, r"uint32_t chips;", "float chips;"), grown),
        ("vtpu_sample", ("library.c", r"int vtpu_sample.*", "")),
        ("vtpu_sample", ("library.c", r"int count", "long count"), grown),
    ]:
        result = check_after(*edits)
        assert result.returncode == 1 and named.encode() in result.stdout, (named, result)


def test_a_library_with_no_types_to_see_does_not_pass() -> None:
    record()
    output("strip", "library.so")
    assert b"no debugging information" in run(*RECORDS, "check").stderr


def test_the_plugin_exports_only_what_jax_and_the_python_package_call() -> None:
    symbols = output("nm", "--dynamic", "--defined-only", "-j", BUILD / "lib/libvtpu_pjrt.so")
    for_python = (
        "cancel client exit hear lengthen_profiler listen relay serve serve_at_exit set_cache "
        "set_inspector survey take_cache_count was_aborted"
    ).split()
    assert symbols.split() == ["GetPjrtApi", *(f"vtpu_pjrt_{name}" for name in for_python)]


main(globals())
