// SPDX-License-Identifier: MIT
// What root can see of a chip and do to it, through sysfs and debugfs. As in client.h, only
// functions named try_* survive a failure.
#ifndef SELFTESTS_CHIP_H
#define SELFTESTS_CHIP_H

#include <stdbool.h>
#include <stdint.h>

#define CHIPS_MOST 16

struct chip_paths {
    char address[16]; // on the PCI bus
    char node[48];
    char sysfs[64];
    char debugfs[64];
};

// Looks among the chips that the driver is bound to just now.
bool chip_find(unsigned chip, struct chip_paths *out_paths);
struct chip_paths chip_paths(unsigned chip);
unsigned chip_count(void);

// Reads a whole file, without its last newline. The text lasts until this thread's next call.
const char *try_read_text(const char *directory, const char *name); // NULL on failure
const char *read_text(const char *directory, const char *name);
int try_write_text(const char *directory, const char *name, const char *text);
void write_text(const char *directory, const char *name, const char *text);

// A number in sysfs, such as "resets".
uint64_t chip_counter(unsigned chip, const char *name);
// `fault` is "NAME" or "NAME ARGUMENT".
void chip_inject(unsigned chip, const char *fault);
// Returns when the chip is back in service. It also ends every injected fault but a cut link.
void chip_reset(unsigned chip);
// Gives the paths that the chip had, which chip_bind() needs.
struct chip_paths chip_unbind(unsigned chip);
void chip_bind(const struct chip_paths *paths);
// Gives the chip's crash dump as read_text() does, and discards it; or NULL if there is none.
const char *chip_take_dump(unsigned chip);

// Takes the system as far towards `state` of /sys/power/state as `stage` of pm_test, and back.
int try_sleep(const char *state, const char *stage);

// Sets a parameter of the module, and gives its old value.
unsigned set_parameter(const char *name, unsigned value);

#endif
