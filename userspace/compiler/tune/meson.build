# SPDX-License-Identifier: MIT

library_sources += files(
  'alternate_arrays.c',
  'batch_turns.c',
  'batches.c',
  'costs.c',
  'counters.c',
  'cut_maps.c',
  'defer_sums.c',
  'delay_broadcasts.c',
  'flatten_branches.c',
  'hoist_work.c',
  'keep_in_place.c',
  'lanes.c',
  'narrow_ranges.c',
  'narrow_windows.c',
  'order_updates.c',
  'skip_fills.c',
  'split_small_arrays.c',
  'unroll_loops.c',
  'uses.c',
  'windows.c',
)
