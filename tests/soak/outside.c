/* SPDX-License-Identifier: MIT */
#include "outside.h"

#include <fcntl.h>
#include <linux/pci_regs.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "chip.h"
#include "member.h"

/* vtpu-vm puts chip N in slot N, alone on bus N + 1. */
#define BUS(chip) ((chip) + 1)
#define SLOT_DARK (PCI_EXP_SLTCTL_PWR_OFF | PCI_EXP_SLTCTL_PWR_IND_OFF)

static sem_t *turn;
static struct chip_paths unbound;

void outside_init(void)
{
    turn = mmap(NULL, sizeof(*turn), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(turn != MAP_FAILED && sem_init(turn, true, 1) == 0);
}

/* The reply lasts until the next. */
__attribute__((format(printf, 1, 2))) static const char *ask(const char *format, ...)
{
    static char reply[256];
    char request[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(request, sizeof(request), format, arguments);
    va_end(arguments);

    REQUIRE(sem_wait(turn) == 0);
    dprintf(STDOUT_FILENO, "@outside %s\n", request);
    REQUIRE(fgets(reply, sizeof(reply), stdin));
    sem_post(turn);
    reply[strcspn(reply, "\n")] = '\0';
    return reply;
}

static void expect_ok(const char *reply)
{
    if (strcmp(reply, "ok") != 0)
        printf("# the host says: %s\n", reply);
    REQUIRE(strcmp(reply, "ok") == 0);
}

void outside_stall(const char *how, unsigned milliseconds)
{
    expect_ok(ask("%s %u", how, milliseconds));
}

void outside_inject(unsigned chip, const char *fault, unsigned argument)
{
    expect_ok(ask("qmp qom-set {\"path\": \"vtpu%u\", \"property\": \"inject-%s\", \"value\": %u}",
                  chip, fault, argument));
}

void outside_raise_pci_error(unsigned chip, const char *error)
{
    expect_ok(
        ask("qmp human-monitor-command {\"command-line\": \"pcie_aer_inject_error vtpu%u %s\"}",
            chip, error));
}

void outside_reset_machine(void)
{
    ask("reset");
    give_up("a reset", __FILE__, __LINE__);
}

long outside_count_boot(void)
{
    return strtol(ask("count-boot"), NULL, 10);
}

static unsigned long count_suspends(void)
{
    return strtoul(read_text("/sys/power/suspend_stats", "success"), NULL, 10);
}

/* It takes the turn to ask, since the console sleeps too and could lose a request or its reply. */
void machine_suspend(void)
{
    REQUIRE(sem_wait(turn) == 0);

    const unsigned long before = count_suspends();
    REQUIRE(try_sleep("freeze", "platform") == 0 && count_suspends() == before + 1);
    sem_post(turn);
}

/* Opens the configuration space of the chip's port, and gives where its slot control is. */
static int open_slot(unsigned chip, unsigned *out_offset, uint16_t *out_control)
{
    char path[64];
    uint8_t config[PCI_CFG_SPACE_SIZE];

    snprintf(path, sizeof(path), "/sys/class/pci_bus/0000:%02x/device/config", BUS(chip));

    int port = open(path, O_RDWR);
    REQUIRE(read(port, config, sizeof(config)) == sizeof(config));

    unsigned express = config[PCI_CAPABILITY_LIST];
    while (config[express + PCI_CAP_LIST_ID] != PCI_CAP_ID_EXP)
        express = config[express + PCI_CAP_LIST_NEXT];
    *out_offset = express + PCI_EXP_SLTCTL;
    memcpy(out_control, &config[*out_offset], sizeof(*out_control));
    return port;
}

/* The kernel's last step, after the driver has let go. A chip plugged in before it would be lost.
 */
static bool slot_is_dark(unsigned chip)
{
    unsigned offset;
    uint16_t control;

    close(open_slot(chip, &offset, &control));
    return (control & SLOT_DARK) == SLOT_DARK;
}

/* QEMU has no way to pull a card, but it takes one away when its slot goes dark. */
static void darken_slot_unnoticed(unsigned chip)
{
    unsigned offset;
    uint16_t control;
    int port = open_slot(chip, &offset, &control);

    /* The kernel hears of it only once the power is back, or it would take the slot for empty. */
    const uint16_t dark = (control & ~PCI_EXP_SLTCTL_HPIE) | SLOT_DARK;
    REQUIRE(pwrite(port, &dark, sizeof(dark), offset) == sizeof(dark));
    REQUIRE(pwrite(port, &control, sizeof(control), offset) == sizeof(control));
    close(port);
}

static void power_off(unsigned chip)
{
    char slot[64];

    snprintf(slot, sizeof(slot), "/sys/bus/pci/slots/%u", chip);
    write_text(slot, "power", "0");
}

void chip_remove(unsigned chip, enum removal how)
{
    if (how == REMOVAL_UNBIND) {
        unbound = chip_unbind(chip);
        return;
    }
    if (how == REMOVAL_BUTTON)
        expect_ok(ask("qmp device_del {\"id\": \"vtpu%u\"}", chip));
    else if (how == REMOVAL_POWER_OFF)
        power_off(chip);
    else
        darken_slot_unnoticed(chip);
    AWAIT(slot_is_dark(chip));
}

void chip_remove_in_suspend(unsigned chip)
{
    /* Devices then wake in order, so a later chip's turn comes only after this one's. */
    write_text("/sys/power", "pm_async", "0");
    write_text("/sys/power", "pm_test", "devices");
    write_text("/sys/module/suspend/parameters", "pm_test_delay", "7");
    expect_ok(ask("qmp device_del {\"id\": \"vtpu%u\"}", chip));
    write_text("/sys/power", "state", "freeze");
    write_text("/sys/power", "pm_test", "none");
    write_text("/sys/power", "pm_async", "1");
    AWAIT(slot_is_dark(chip));
}

/* False while QEMU still has the old chip. */
static bool plug(unsigned chip)
{
    const char *reply = ask("qmp device_add {\"driver\": \"vtpu\", \"id\": \"vtpu%u\", "
                            "\"bus\": \"port%u\", \"index\": %u}",
                            chip, chip, chip);

    if (strstr(reply, "Duplicate") || strstr(reply, "occupied"))
        return false;
    expect_ok(reply);
    return true;
}

void chip_restore(unsigned chip, enum removal how)
{
    struct chip_paths paths;

    if (how == REMOVAL_UNBIND)
        chip_bind(&unbound);
    else
        AWAIT(plug(chip));
    AWAIT(chip_find(chip, &paths) && access(paths.node, F_OK) == 0);
}
