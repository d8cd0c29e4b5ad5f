// SPDX-License-Identifier: MIT
#include "cli/input_file.h"

#include "cli/messages.h"
#include "cli/quantities.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// A smaller file is not worth the risk that it shrinks while it is mapped, which is fatal.
#define SMALLEST_MAPPED (4 << 20)

// Returns 0 or an errno.
static int read_all(int fd, struct input_file *file, uint64_t limit, bool may_map)
{
    struct stat status;
    if (fstat(fd, &status))
        return errno;
    size_t wanted = S_ISREG(status.st_mode) ? (size_t)status.st_size + 1 : 0;
    if (wanted > limit)
        return EFBIG;
    if (may_map && wanted > SMALLEST_MAPPED && lseek(fd, 0, SEEK_CUR) == 0) {
        void *bytes = mmap(NULL, wanted - 1, PROT_READ, MAP_PRIVATE, fd, 0);
        if (bytes != MAP_FAILED) {
            *file = (struct input_file){file->name, bytes, wanted - 1, .is_mapped = true};
            return 0;
        }
    }
    for (size_t capacity = 0;;) {
        if (file->size == capacity) {
            if (capacity >= limit)
                return EFBIG;
            capacity = wanted > capacity ? wanted : capacity < 1 << 15 ? 1 << 16 : 2 * capacity;
            char *larger = realloc(file->bytes, capacity);
            if (!larger)
                return ENOMEM;
            file->bytes = larger;
        }
        ssize_t length = read(fd, file->bytes + file->size, capacity - file->size);
        if (length <= 0) {
            file->bytes[file->size] = '\0';
            return length ? errno : 0;
        }
        file->size += (size_t)length;
    }
}

static bool open_and_read(struct input_file *file, const char *path, uint64_t limit, bool may_map)
{
    bool is_standard_input = strcmp(path, "-") == 0;
    *file = (struct input_file){.name = is_standard_input ? "<stdin>" : path};
    int fd = is_standard_input ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail("cannot open %s: %s", path, strerror(errno));
    int error = read_all(fd, file, limit, may_map);
    if (!is_standard_input)
        close(fd);
    if (error == EFBIG)
        return fail("cannot read %s: it is over the limit of %s", file->name,
                    in_bytes((double)limit).text);
    return !error || fail("cannot read %s: %s", file->name, strerror(error));
}

bool input_file_read(struct input_file *file, const char *path, uint64_t limit)
{
    return open_and_read(file, path, limit, false);
}

bool input_file_map(struct input_file *file, const char *path, uint64_t limit)
{
    return open_and_read(file, path, limit, true);
}

void input_file_drop_pages(void *file)
{
    const struct input_file *input = file;
    if (input->is_mapped)
        madvise(input->bytes, input->size, MADV_DONTNEED);
}

void input_file_free(struct input_file *file)
{
    if (file->is_mapped)
        munmap(file->bytes, file->size);
    else
        free(file->bytes);
}
