# SPDX-License-Identifier: MIT

library_sources += files(
  'notation.c',
  'partition.c',
  'propagate.c',
  'reshard.c',
  'rules.c',
  'sharding.c',
  'tiling.c',
)
