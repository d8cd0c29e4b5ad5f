// SPDX-License-Identifier: MIT
#include "chip.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client.h"

#define DRIVER "/sys/bus/pci/drivers/vtpu"
#define PARAMETERS "/sys/module/vtpu/parameters"

static int open_in(const char *directory, const char *name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    return open(path, flags | O_CLOEXEC);
}

const char *try_read_text(const char *directory, const char *name)
{
    static _Thread_local char text[64 * KIB];
    int fd = open_in(directory, name, O_RDONLY);
    if (fd < 0)
        return NULL;

    size_t length = 0;
    ssize_t got;
    while ((got = read(fd, text + length, sizeof text - 1 - length)) > 0)
        length += got;
    close(fd);

    text[length - (length > 0 && text[length - 1] == '\n')] = '\0';
    return got < 0 ? NULL : text;
}

const char *read_text(const char *directory, const char *name)
{
    const char *text = try_read_text(directory, name);
    if (!text)
        printf("# cannot read %s/%s\n", directory, name);
    REQUIRE(text);
    return text;
}

int try_write_text(const char *directory, const char *name, const char *text)
{
    int fd = open_in(directory, name, O_WRONLY | O_TRUNC);
    if (fd < 0)
        return -errno;

    int error = write(fd, text, strlen(text)) < 0 ? -errno : 0;
    close(fd);
    return error;
}

void write_text(const char *directory, const char *name, const char *text)
{
    int error = try_write_text(directory, name, text);
    if (error)
        printf("# cannot write '%s' to %s/%s\n", text, directory, name);
    REQUIRE(error == 0);
}

bool chip_find(unsigned chip, struct chip_paths *out_paths)
{
    glob_t nodes;
    if (glob(DRIVER "/*:*/accel/accel*", 0, NULL, &nodes) != 0)
        return false;

    bool found = false;
    for (size_t i = 0; i < nodes.gl_pathc && !found; i++) {
        char node[16];
        REQUIRE(sscanf(nodes.gl_pathv[i], DRIVER "/%15[^/]/accel/%15s", out_paths->address, node) ==
                2);
        snprintf(out_paths->node, sizeof out_paths->node, "/dev/accel/%s", node);
        snprintf(out_paths->sysfs, sizeof out_paths->sysfs, "/sys/bus/pci/devices/%s",
                 out_paths->address);
        snprintf(out_paths->debugfs, sizeof out_paths->debugfs, "/sys/kernel/debug/accel/%s",
                 out_paths->address);

        const char *index = try_read_text(out_paths->sysfs, "chip_index");
        found = index && strtoul(index, NULL, 10) == chip;
    }
    globfree(&nodes);
    return found;
}

struct chip_paths chip_paths(unsigned chip)
{
    struct chip_paths paths;
    REQUIRE(chip_find(chip, &paths));
    return paths;
}

unsigned chip_count(void)
{
    struct chip_paths paths;
    unsigned count = 0;
    while (chip_find(count, &paths))
        count++;
    return count;
}

uint64_t chip_counter(unsigned chip, const char *name)
{
    return strtoull(read_text(chip_paths(chip).sysfs, name), NULL, 10);
}

void chip_inject(unsigned chip, const char *fault)
{
    write_text(chip_paths(chip).debugfs, "inject_fault", fault);
}

void chip_reset(unsigned chip)
{
    write_text(chip_paths(chip).debugfs, "reset", "1");
}

struct chip_paths chip_unbind(unsigned chip)
{
    struct chip_paths paths = chip_paths(chip);
    write_text(DRIVER, "unbind", paths.address);
    return paths;
}

void chip_bind(const struct chip_paths *paths)
{
    write_text(DRIVER, "bind", paths->address);
}

const char *chip_take_dump(unsigned chip)
{
    struct chip_paths paths = chip_paths(chip);
    const char *text = try_read_text(paths.sysfs, "devcoredump/data");
    if (!text)
        return NULL;

    char link[PATH_MAX];
    snprintf(link, sizeof link, "%s/devcoredump", paths.sysfs);
    write_text(link, "data", "1");
    REQUIRE(EVENTUALLY(access(link, F_OK) != 0));
    return text;
}

int try_sleep(const char *state, const char *stage)
{
    write_text("/sys/module/suspend/parameters", "pm_test_delay", "0");
    write_text("/sys/power", "pm_test", stage);
    int error = try_write_text("/sys/power", "state", state);
    write_text("/sys/power", "pm_test", "none");
    return error;
}

unsigned set_parameter(const char *name, unsigned value)
{
    unsigned old = strtoul(read_text(PARAMETERS, name), NULL, 10);
    char text[16];
    snprintf(text, sizeof text, "%u", value);
    write_text(PARAMETERS, name, text);
    return old;
}
