# SPDX-License-Identifier: MIT

library_sources += files(
  'attributes.c',
  'builder.c',
  'clone.c',
  'copy_module.c',
  'elements.c',
  'input.c',
  'ir.c',
  'op_table.c',
  'rewrite.c',
  'types.c',
  'window.c',
)
