# SPDX-License-Identifier: MIT
# A wheel puts `vtpu` in the environment's bin/, and all that it needs in lib/vtpu/. That includes
# copies of the system's libraries, so the wheel asks for nothing but the C library.

private_dir = 'lib/vtpu'
plugin_dir = private_dir
private_install_dir = get_option('datadir') / private_dir # a wheel's data is the environment's root

library_placement = {'install_dir': private_install_dir}
plugin_placement = library_placement
# Not every meson-python applies an install_rpath, so the linker is given these.
add_project_link_arguments('-Wl,-rpath,$ORIGIN:$ORIGIN/..' / private_dir, '-s', language: 'c')

bundled = {}
foreach name, found : {'drm': libdrm, 'xxhash': xxhash, 'json-c': json_c, 'sodium': sodium, 'sleef': sleef, 'protobuf-c': protobuf_c}
  copy = custom_target(
    output: ['libvtpu-@0@.so'.format(name), 'libvtpu-@0@.copyright'.format(name)],
    command: [
      find_program('bundle-library'),
      find_program('patchelf'),
      name,
      name == 'sleef' ? '' : found.get_variable('libdir'),
      '@OUTPUT@',
      cc.cmd_array(),
    ],
    install: true,
    install_dir: [private_install_dir, private_install_dir],
  )
  headers = name == 'sleef' ? [] : found.partial_dependency(compile_args: true, includes: true)
  bundled += {name: declare_dependency(link_with: copy[0], dependencies: headers)}
endforeach
libdrm = bundled['drm']
xxhash = bundled['xxhash']
json_c = bundled['json-c']
sodium = bundled['sodium']
sleef = bundled['sleef']
protobuf_c = bundled['protobuf-c']

# `vtpu exec` gives any Python the copy in lib/vtpu. This one is for editors and type checkers.
import('python').find_installation(pure: true).install_sources(
  '../../userspace/python/vtpu/__init__.py',
  '../../userspace/python/vtpu/_absence.py',
  '../../userspace/python/vtpu/_distributed.py',
  '../../userspace/python/vtpu/_door.py',
  '../../userspace/python/vtpu/_joining.py',
  '../../userspace/python/vtpu/_library.py',
  '../../userspace/python/vtpu/_lobby.py',
  '../../userspace/python/vtpu/_torch_cache.py',
  '../../userspace/python/vtpu/_torch_launch.py',
  '../../userspace/python/vtpu/_torch_mends.py',
  '../../userspace/python/vtpu/_torch_ops.py',
  '../../userspace/python/vtpu/_torch_slice.py',
  '../../userspace/python/vtpu/_torch_xla.py',
  '../../userspace/python/vtpu/py.typed',
  subdir: 'vtpu',
)
