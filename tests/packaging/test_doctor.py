#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""`vtpu doctor`, on sound installations and on ones that were damaged."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from command import fails, main
from outside import BUILD, findings, output, run

VTPU = BUILD / "bin/vtpu"


def doctor(*options: str, vtpu: Path = VTPU, **variables: str) -> dict[str, Any]:
    return findings(run(vtpu, "doctor", "--json", *options, **variables))


def expect(finding: dict[str, str], status: str, detail: str, fix: str = "") -> None:
    assert finding["status"] == status, finding
    assert detail in finding["detail"] and fix in (finding["fix"] or ""), finding


def copy_of_the_build(name: str) -> Path:
    shutil.copytree(BUILD / "bin", f"{name}/bin")
    shutil.copytree(BUILD / "lib", f"{name}/lib", ignore=shutil.ignore_patterns("debug-kernel"))
    return Path(name).resolve()


def test_a_fresh_build_has_no_problem() -> None:
    checks = doctor()
    assert " ".join(checks) == "driver launch simd huge-pages plugin jax qemu kernel"
    expect(checks["launch"], "ok", "right on the sim")
    assert output(VTPU, "doctor").endswith(": 0 problems\n")
    fails(run(VTPU, "doctor", "now"), "unexpected argument", status=2)


def test_bad_variables_are_named() -> None:
    expect(doctor(VTPU_HBM="lots")["launch"], "problem", "VTPU_HBM is 'lots'", "unset")
    expect(doctor(VTPU_BACKEND="kernel")["launch"], "problem", "no vtpu chip")
    expect(doctor(VTPU_SIMD="portable")["simd"], "note", "portable", "unset VTPU_SIMD")
    expect(doctor(VTPU_SIMD='"\n\x1b')["simd"], "problem", '"\n\x1b')
    expect(doctor(VTPU_CHIP="4")["settings"], "note", "is VTPU_CHIPS meant?")
    shown = run(VTPU, "doctor", VTPU_SIMD="\x1b[2J").stdout
    assert b"VTPU_SIMD" in shown and b"\x1b" not in shown


def test_the_release_of_jax_is_judged() -> None:
    def with_release(version: str) -> dict[str, str]:
        for name in "jax", "jaxlib":
            folder = Path(version, f"{name}-{version}.dist-info")
            folder.mkdir(parents=True)
            (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        return doctor("--python", "venv/bin/python", PYTHONPATH=version)["jax"]

    output("/usr/bin/python3", "-m", "venv", "--without-pip", "venv")
    expect(with_release("0.9.30"), "problem", "0.9.30", "pip install")
    expect(with_release("0.10.2"), "ok", "0.10.2")
    expect(with_release("0.10.11"), "ok", "0.10.11")
    expect(doctor("--python", "venv/bin/python")["jax"], "problem", "has no JAX", "pip install")
    expect(doctor(PATH="venv/bin")["jax"], "note", "has no JAX")
    expect(doctor("--python", "./absent")["jax"], "problem", "No such file")


def test_damaged_files_are_named() -> None:
    prefix = copy_of_the_build("copy")
    (prefix / "lib/libvtpu.so.0").unlink()
    (prefix / "lib/vtpu/kernel/vtpu.ko").unlink()
    qemu = prefix / "lib/vtpu/qemu-system-x86_64"
    qemu.write_text("#!/bin/sh\necho libgone.so is missing >&2; exit 127\n")
    checks = doctor(vtpu=prefix / "bin/vtpu")
    expect(checks["plugin"], "problem", "libvtpu.so.0", "install vtpu again")
    expect(checks["kernel"], "problem", "vtpu.ko", "make")
    expect(checks["qemu"], "problem", "libgone.so is missing")
    qemu.write_text("#!/bin/sh\necho /no/firmware/here\n")
    expect(doctor(vtpu=prefix / "bin/vtpu")["qemu"], "problem", "bios-256k.bin", "seabios")


def test_each_state_of_a_guest_is_told_apart() -> None:
    script = """
        look() { $2 vtpu doctor --json --python /bin/false >$1.json; }
        cp "$(command -v vtpu)" /run/vtpu
        nobody="setpriv --reuid 65534 --regid 65534 --clear-groups env PATH=/run"
        look sound
        look closed "$nobody"
        chgrp disk /dev/accel/*; chmod 660 /dev/accel/*; look grouped "$nobody"
        vtpu fault unplug --chip 1; look unplugged
        rmmod vtpu; look unloaded
        true
    """
    output(BUILD / "bin/vtpu-vm", "--chips", "2", "--", "sh", "-c", script)

    def seen(name: str) -> dict[str, Any]:
        return findings(subprocess.CompletedProcess([], 1, Path(f"{name}.json").read_bytes()))

    assert " ".join(seen("sound")) == "driver chip launch plugin jax"
    expect(seen("sound")["chip"], "ok", "chip 1: /dev/accel/accel1, uAPI 1.")
    expect(seen("sound")["launch"], "ok", "right on the kernel")
    expect(seen("closed")["chip"], "problem", "Permission denied", "udev rule")
    expect(seen("grouped")["chip"], "problem", "Permission denied", "usermod -aG disk")
    expect(seen("unplugged")["driver"], "problem", "1 of 2", "replug")
    expect(seen("unloaded")["driver"], "problem", "not loaded", "modprobe vtpu")


main(globals())
