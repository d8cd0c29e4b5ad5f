# SPDX-License-Identifier: MIT
# vtpu-server, which only `make vfio-user` builds, because Debian has no package of libvfio-user.

libvfio_user = get_option('libvfio_user')
if libvfio_user == '' or not has_vm
  subdir_done()
endif

executable(
  'vtpu-server',
  files('config_space.c', 'function.c', 'guest_memory.c', 'keeper.c', 'main.c', 'options.c'),
  settings_sources,
  include_directories: library_includes,
  c_args: '-isystem' + libvfio_user / 'include',
  link_args: [libvfio_user / 'libvfio-user.a', '-ljson-c'],
  dependencies: [chip_model, glib, libm],
  build_by_default: false,
)
