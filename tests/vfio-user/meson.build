# SPDX-License-Identifier: MIT
# vtpu-server, alone and under a stock QEMU. `make test-vfio-user` builds both and runs these.

foreach name : ['server', 'stock_qemu']
  test(
    name.replace('_', '-'),
    find_program('test_@0@.py'.format(name)),
    env: cli_environment + {'PYTHONPATH': meson.project_source_root() / 'tests/cli'},
    suite: 'vfio-user',
    timeout: 900,
  )
endforeach
