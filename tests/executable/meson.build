# SPDX-License-Identifier: MIT

sample_executable = declare_dependency(
  sources: files('sample.c'),
  include_directories: include_directories('.'),
  dependencies: libvtpu_internal,
)

test(
  'executable-format',
  executable(
    'test-format',
    'test_format.c',
    dependencies: [sample_executable, cmocka],
    build_by_default: false,
  ),
)

test(
  'executable-signature',
  executable(
    'test-signature',
    'test_signature.c',
    dependencies: [libvtpu_internal, cmocka],
    build_by_default: false,
  ),
)

test(
  'executable-earlier-formats',
  executable(
    'test-earlier-formats',
    'test_earlier_formats.c',
    include_directories: uapi_includes,
    dependencies: [libvtpu, cmocka],
    build_by_default: false,
  ),
  args: meson.current_source_dir() / 'saved',
  suite: ['host', 'guest'],
)

test(
  'example-libdrm_launch',
  find_program('launch-with-libdrm'),
  args: [
    vtpu_command.full_path(),
    examples['libdrm_launch'].full_path(),
    meson.project_source_root() / 'examples/saxpy.mlir',
  ],
  depends: [vtpu_command, examples['libdrm_launch']],
  suite: 'guest',
)
