# SPDX-License-Identifier: MIT
# These load the plugin as a client does, and reach it only through PJRT's table.

pjrt_fixture = static_library(
  'pjrt-fixture',
  'fixture.c',
  include_directories: library_includes,
  dependencies: cmocka,
  build_by_default: false,
)

foreach name : ['structures', 'buffers', 'programs', 'launches']
  test(
    'pjrt-' + name,
    executable(
      'pjrt-' + name,
      name + '.c',
      include_directories: library_includes,
      link_with: pjrt_fixture,
      dependencies: [cmocka, threads, cc.find_library('dl', required: false)],
      build_by_default: false,
    ),
    args: pjrt_plugin,
    suite: ['host', 'guest'],
  )
endforeach
