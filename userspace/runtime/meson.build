# SPDX-License-Identifier: MIT

library_sources += files(
  'arguments.c',
  'array.c',
  'buffer.c',
  'call.c',
  'client.c',
  'event.c',
  'function.c',
  'handlers.c',
  'holes.c',
  'job.c',
  'launch.c',
  'meeting.c',
  'memory.c',
  'moves.c',
  'outcome.c',
  'parameters.c',
  'pool.c',
  'process.c',
  'program.c',
  'progress.c',
  'resolve.c',
  'scheduler.c',
  'segment.c',
  'selector.c',
  'settings.c',
  'stream.c',
  'strided.c',
  'system.c',
  'token.c',
  'tracing.c',
  'transfer.c',
  'variable.c',
  'variant.c',
  'window.c',
)

library_link_args += '-Wl,--version-script=' + meson.current_source_dir() / 'vtpu.map'
library_link_args += '-Wl,-Bsymbolic-functions' # Its calls to itself need no PLT.
library_link_depends += files('vtpu.map')
