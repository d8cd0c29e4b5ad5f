# SPDX-License-Identifier: MIT

library_sources += files(
  'builder.c',
  'chain.c',
  'dead_code.c',
  'encode.c',
  'encoder.c',
  'fold.c',
  'forms.c',
  'ir.c',
  'lifetimes.c',
  'packing.c',
  'parse.c',
  'print.c',
  'registers.c',
  'simplify.c',
  'sink.c',
  'turns.c',
  'verify.c',
  'vmem.c',
)
