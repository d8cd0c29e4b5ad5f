// SPDX-License-Identifier: MIT
// Reads the whole of a file that the command line names.
#ifndef VTPU_CLI_INPUT_FILE_H
#define VTPU_CLI_INPUT_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct input_file {
    const char *name; // for messages
    char *bytes;      // with a zero after them, unless they are mapped
    size_t size;
    bool is_mapped;
};

// A `path` of "-" is standard input. It says why it fails. Free the file even then.
bool input_file_read(struct input_file *file, const char *path, uint64_t limit);
// Likewise, but a large regular file is mapped, and cannot be written.
bool input_file_map(struct input_file *file, const char *path, uint64_t limit);
// Gives back the memory that a mapped file takes. What is read next comes from the file again.
void input_file_drop_pages(void *file);
void input_file_free(struct input_file *file);

#endif
