/* SPDX-License-Identifier: MIT */
#include "trace/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "support/status.h"

static const char HEAD[] = "[{\"ph\": \"M\", \"name\": \"vtpu\", \"pid\": 0, \"args\": {}}";
static const char TAIL[] = "\n]\n";

#define LENGTH(text) ((ssize_t)sizeof(text) - 1)

/* The offsets of the two bytes of the file that processes lock. */
enum {
    IN_USE,  /* shared by every process that has the trace open */
    WRITING, /* held by the one process that is writing */
};

/*
 * Errors are ignored, so that one process at a time can trace to a file system that has no locks.
 */
static void lock(int fd, int which, short type)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = which, .l_len = 1};

    while (fcntl(fd, F_OFD_SETLKW, &range) && errno == EINTR)
        continue;
}

static bool is_in_use(int fd)
{
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = IN_USE, .l_len = 1};

    return !fcntl(fd, F_OFD_GETLK, &range) && range.l_type != F_UNLCK;
}

/* Writes `text` and then TAIL at `end`. If that fails it writes only TAIL, so the file is whole. */
static int write_end(int fd, off_t end, const char *text, size_t size)
{
    struct iovec parts[] = {{(void *)text, size}, {(void *)TAIL, LENGTH(TAIL)}};
    ssize_t written = pwritev(fd, parts, 2, end);
    int error = written < 0 ? errno : ENOSPC;

    if (written == (ssize_t)size + LENGTH(TAIL))
        return 0;
    if (ftruncate(fd, end + LENGTH(TAIL)) || pwrite(fd, TAIL, LENGTH(TAIL), end) < 0)
        return errno;
    return error == EFBIG ? ENOSPC : error;
}

static const char *start(int fd)
{
    char head[LENGTH(HEAD)];
    struct stat status;

    if (fstat(fd, &status))
        return strerror(errno);
    if (!S_ISREG(status.st_mode))
        return "it is not a regular file";
    if (status.st_size &&
        (pread(fd, head, sizeof(head), 0) != sizeof(head) || memcmp(head, HEAD, sizeof(head)) != 0))
        return "it holds something other than an earlier trace; remove it, or name another file";
    if (status.st_size && is_in_use(fd))
        return NULL;

    int error = ftruncate(fd, 0) ? errno : write_end(fd, 0, HEAD, LENGTH(HEAD));

    return error ? strerror(error) : NULL;
}

vtpu_status *trace_file_open(const char *path, int *out_fd)
{
    int fd = *out_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
    const char *problem = fd < 0 ? strerror(errno) : NULL;

    if (!problem) {
        lock(fd, WRITING, F_WRLCK);
        problem = start(fd);
        lock(fd, IN_USE, F_RDLCK);
        lock(fd, WRITING, F_UNLCK);
    }
    if (!problem)
        return NULL;
    if (fd >= 0)
        close(fd);
    *out_fd = -1;
    return status_new(VTPU_INVALID_ARGUMENT, "cannot write the trace %s: %s", path, problem);
}

/*
 * Finds where the last whole event ends, and cuts off any part of a line that a killed process left
 * after it.
 */
static int find_end(int fd, off_t *out_end)
{
    off_t size = lseek(fd, 0, SEEK_END);
    char piece[4096];

    for (off_t end = size; end > LENGTH(HEAD);) {
        off_t from = end > (off_t)sizeof(piece) ? end - (off_t)sizeof(piece) : 0;
        ssize_t length = pread(fd, piece, (size_t)(end - from), from);

        if (length != end - from)
            return length < 0 ? errno : EIO;
        if (end == size && !memcmp(piece + length - LENGTH(TAIL), TAIL, LENGTH(TAIL))) {
            *out_end = size - LENGTH(TAIL);
            return 0;
        }

        const char *line = memrchr(piece, '\n', (size_t)length);

        if (line) {
            *out_end = from + (line - piece) - 1;
            return ftruncate(fd, *out_end) ? errno : 0;
        }
        end = from;
    }
    return EIO;
}

static size_t whole_events_within(const char *events, uint64_t room)
{
    const char *line = memrchr(events, '\n', room);

    return line ? (size_t)(line - events) - 1 : 0;
}

int trace_file_append(int fd, const char *events, size_t size, uint64_t limit)
{
    off_t end = 0;

    lock(fd, WRITING, F_WRLCK);

    int error = find_end(fd, &end);
    uint64_t used = (uint64_t)end + LENGTH(TAIL), room = limit > used ? limit - used : 0;
    size_t fitting = size <= room ? size : whole_events_within(events, room);

    if (!error)
        error = write_end(fd, end, events, fitting);
    lock(fd, WRITING, F_UNLCK);
    return error ? error : fitting < size ? EFBIG : 0;
}
