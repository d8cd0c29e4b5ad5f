# SPDX-License-Identifier: MIT

library_sources += files(
  'argmax.c',
  'arrays.c',
  'convolution.c',
  'dot.c',
  'elementwise.c',
  'gather.c',
  'index.c',
  'indexing.c',
  'lower.c',
  'movement.c',
  'reduce.c',
  'reduce_window.c',
  'scatter.c',
  'search.c',
  'select_and_scatter.c',
  'sliding.c',
  'window_phases.c',
)
