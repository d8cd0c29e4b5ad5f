# SPDX-License-Identifier: MIT
# vtpu-vm and its guest's init. A build for the sim may lack GLib, or be for another kind of CPU.

glib = dependency('glib-2.0', required: false, include_type: 'system')
has_vm = glib.found() and host_machine.cpu_family() == 'x86_64'
if not has_vm
  subdir_done()
endif

executable(
  'vtpu-vm',
  files('child.c', 'console.c', 'initramfs.c', 'main.c', 'options.c', 'protocol.c', 'qemu.c'),
  files('server.c', 'tsc.c'),
  settings_sources,
  include_directories: library_includes,
  c_args: placement_args,
  dependencies: glib,
  install: true,
)

# It starts before any library can be reached.
executable(
  'guest-init',
  files('guest/command.c', 'guest/init.c', 'guest/mounts.c', 'protocol.c'),
  link_args: '-static',
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: private_install_dir,
)
