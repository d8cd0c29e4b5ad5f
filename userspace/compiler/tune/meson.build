# SPDX-License-Identifier: MIT

library_sources += files(
  'batch_turns.c',
  'costs.c',
  'counters.c',
  'hoist_work.c',
  'keep_in_place.c',
  'narrow_ranges.c',
  'narrow_windows.c',
  'order_updates.c',
  'split_small_arrays.c',
  'unroll_loops.c',
  'uses.c',
  'windows.c',
)
