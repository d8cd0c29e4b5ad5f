# SPDX-License-Identifier: MIT
# The driver's fuzzer. The debug kernel guides and judges it, so it needs no libFuzzer.

fuzz_ioctls = executable(
  'fuzz-ioctls',
  files('actions.c', 'caller.c', 'input.c', 'kcov.c', 'main.c', 'trial.c', 'worker.c'),
  files('calls.c', 'core_calls.c', 'root.c', 'sharing.c'),
  dependencies: selftest_helpers,
  build_by_default: false,
)

test(
  'fuzz-ioctls',
  find_program('sh'),
  args: [
    '-c', '"$0" "$3" && "$1" "$2" "$3"',
    fuzz_ioctls,
    files('report-coverage'),
    meson.project_source_root() / 'build/module/debug-kernel',
    meson.project_source_root() / 'build/fuzz-ioctls',
  ],
  workdir: meson.project_source_root(),
  suite: 'guest-fuzz',
  timeout: 0,
)
