// SPDX-License-Identifier: MIT
// DRM's own uevent for a dead device, on kernels that have it.
#include <linux/netlink.h>
#include <linux/pci_regs.h>
#include <sys/socket.h>

#include "selftest.h"

FIXTURE(wedged)
{
    int uevents;
};

static bool kernel_has_the_event(void)
{
    FILE *symbols = fopen("/proc/kallsyms", "r");
    char line[1024];
    bool found = false;
    REQUIRE(symbols);
    while (!found && fgets(line, sizeof line, symbols))
        found = strstr(line, " T drm_dev_wedged_event") || strstr(line, " t drm_dev_wedged_event");
    fclose(symbols);
    return found;
}

FIXTURE_SETUP(wedged)
{
    if (!kernel_has_the_event())
        SKIP(return, "needs a kernel with drm_dev_wedged_event()");

    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = 1};
    self->uevents = socket(AF_NETLINK, SOCK_DGRAM, NETLINK_KOBJECT_UEVENT);
    REQUIRE(bind(self->uevents, (struct sockaddr *)&address, sizeof address) == 0);
}

FIXTURE_TEARDOWN(wedged)
{
}

// Gives the value of WEDGED that chip 0 sends before the driver announces its next reset, or "".
static const char *next_advice(int uevents)
{
    static char advice[64];
    advice[0] = '\0';
    for (;;) {
        char text[1024];
        REQUIRE(poll(&(struct pollfd){uevents, POLLIN}, 1, PATIENCE / MILLISECOND) == 1);
        ssize_t length = recv(uevents, text, sizeof text - 1, 0);
        REQUIRE(length > 0);
        text[length] = '\0';
        if (!strstr(text, chip_paths(0).address) || !strstr(text, "/accel/accel"))
            continue;
        for (char *variable = text; variable < text + length; variable += strlen(variable) + 1) {
            if (strcmp(variable, "VTPU_EVENT=reset") == 0)
                return advice;
            sscanf(variable, "WEDGED=%63s", advice);
        }
    }
}

static void let_chip_answer(bool answers)
{
    char path[96];
    uint16_t command;
    snprintf(path, sizeof path, "%s/config", chip_paths(0).sysfs);
    int config = open(path, O_RDWR);
    REQUIRE(pread(config, &command, sizeof command, PCI_COMMAND) == sizeof command);
    command = (uint16_t)((command & ~PCI_COMMAND_MEMORY) | (answers ? PCI_COMMAND_MEMORY : 0));
    REQUIRE(pwrite(config, &command, sizeof command, PCI_COMMAND) == sizeof command);
    close(config);
}

TEST_F(wedged, the_event_says_whether_a_dead_chip_needs_help)
{
    chip_inject(0, "stop-heartbeat");
    EXPECT_STREQ("none", next_advice(self->uevents));

    // A chip that is reset on request was not dead.
    chip_reset(0);
    EXPECT_STREQ("", next_advice(self->uevents));

    let_chip_answer(false);
    EXPECT_EQ(-EIO, try_write_text(chip_paths(0).debugfs, "reset", "1"));
    EXPECT_STREQ("rebind,bus-reset", next_advice(self->uevents));
    let_chip_answer(true);

    struct chip_paths paths = chip_unbind(0);
    chip_bind(&paths);
    chip_take_dump(0);
    struct rig rig;
    rig_open(&rig, 0);
    EXPECT_TRUE(rig_works(&rig, NULL));
}

TEST_HARNESS_MAIN
