# SPDX-License-Identifier: MIT
# The plugin that JAX loads in libtpu's place. It uses only the library's public names.

pjrt_plugin = shared_module(
  'vtpu_pjrt',
  files(
    'api.c',
    'buffer.c',
    'callbacks.c',
    'cancel.c',
    'client.c',
    'client_options.c',
    'describe.c',
    'event.c',
    'execute.c',
    'interrupt.c',
    'layout.c',
    'loaded.c',
    'options.c',
    'outline.c',
    'overrides.c',
    'program.c',
    'protobuf.c',
    'shape.c',
  ),
  c_args: '-DVTPU_BUILD="@0@"'.format(meson.project_version()),
  dependencies: [libvtpu, threads],
  link_args: [
    '-Wl,-z,nodelete', # its signal handler outlives any client
    '-Wl,--version-script=' + meson.current_source_dir() / 'plugin.map',
  ],
  link_depends: 'plugin.map',
  install: true,
  kwargs: plugin_placement,
)

foreach package : ['vtpu', 'jax_plugins']
  install_subdir(
    '../python' / package,
    install_dir: private_install_dir / 'python',
    exclude_directories: '__pycache__',
  )
endforeach
