# SPDX-License-Identifier: MIT

library_sources += files(
  'checks.c',
  'control.c',
  'custom_calls.c',
  'elementwise.c',
  'indexing.c',
  'internal.c',
  'linear_algebra.c',
  'movement.c',
  'reductions.c',
  'transfers.c',
  'verify.c',
)
