// SPDX-License-Identifier: MIT
#include "cli/trace_option.h"

#include "cli/messages.h"
#include "cli/usage.h"
#include "support/settings.h"
#include "trace/file.h"
#include "trace/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

const char *trace_option_check(const char *value)
{
    if (!*value || strcmp(value, "-") == 0)
        usage_error("--trace is '%s'; expected the name of a file", value);
    return value;
}

static bool set_variable(const char *path)
{
    return setenv("VTPU_TRACE", path, 1) == 0 || fail("cannot set VTPU_TRACE: %s", strerror(errno));
}

bool trace_option_start(const char *path)
{
    bool tracing;
    return (!path || set_variable(path)) && succeeded(trace_start(&tracing));
}

// The descriptor keeps the trace in use, so that no child starts it afresh, wherever it goes.
bool trace_option_hand_on(const char *path)
{
    char whole[PATH_MAX];
    int fd;
    struct setting_value setting;
    if (!succeeded(setting_read(SETTING_TRACE, &setting)))
        return false;
    path = path ? path : setting.text;
    if (!path)
        return true;
    if (!succeeded(trace_file_open(path, &fd)))
        return false;
    if (fcntl(fd, F_SETFD, 0) || !realpath(path, whole))
        return fail("cannot write the trace %s: %s", path, strerror(errno));
    return set_variable(whole);
}
