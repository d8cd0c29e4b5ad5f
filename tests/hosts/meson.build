# SPDX-License-Identifier: MIT
# Systems of several hosts.

hosts_store = files('store.c')

test(
  'hosts-channel',
  executable(
    'hosts-channel',
    ['channel.c', hosts_store],
    dependencies: [runtime_fixture, libvtpu_internal],
    build_by_default: false,
  ),
)

# Three hosts have six chips, which in a guest only the pod has.
foreach name : ['launches', 'failures']
  test(
    'hosts-' + name,
    executable(
      'hosts-' + name,
      [name + '.c', 'crew.c', hosts_store],
      dependencies: [runtime_fixture, libvtpu],
      build_by_default: false,
    ),
    suite: ['host', 'guest-pod'],
  )
endforeach

test(
  'hosts-many',
  executable(
    'hosts-many',
    ['many.c', 'crew.c', hosts_store],
    dependencies: [runtime_fixture, libvtpu],
    build_by_default: false,
  ),
)
