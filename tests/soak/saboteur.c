/* SPDX-License-Identifier: MIT */
/* Faults, resets and removes the soak test's chips, and stalls and suspends their machine. */
#include <unistd.h>
#include <vtpu/hw.h>

#include "chip.h"
#include "member.h"
#include "outside.h"
#include "soak.h"

static void sleep_up_to(unsigned milliseconds)
{
    usleep(pick(milliseconds) * 1000);
}

static void kill_chip(unsigned chip)
{
    if (pick(2))
        outside_inject(chip, "stop-heartbeat", 0);
    else
        outside_inject(chip, "wedge-core", pick(2));
}

static bool has_recovered(struct client *witness, unsigned resets)
{
    const struct drm_vtpu_usage usage = client_usage(witness);

    return usage.resets > resets && usage.state == DRM_VTPU_CHIP_READY;
}

/* Left to choose, PCI could fall back on a reset of the bus. */
static void reset_function(unsigned chip)
{
    const struct chip_paths paths = chip_paths(chip);

    write_text(paths.sysfs, "reset_method", "flr");
    write_text(paths.sysfs, "reset", "1");
}

static void reset(unsigned chip, void (*cause)(unsigned chip), enum tally tally)
{
    struct client witness = client_open(chip);
    const unsigned resets = client_usage(&witness).resets;

    ledger->begun[chip][TROUBLE_RESET]++;
    cause(chip);
    AWAIT(has_recovered(&witness, resets));
    ledger->over[chip][TROUBLE_RESET]++;
    ledger->tallies[tally]++;
    client_close(&witness);
}

static void remove_and_restore(unsigned chip, enum removal how)
{
    ledger->begun[chip][TROUBLE_GONE]++;
    /* The removal may then meet a recovery. */
    if (pick(3) == 0) {
        kill_chip(chip);
        sleep_up_to(1500);
    }
    chip_remove(chip, how);
    sleep_up_to(200);
    chip_restore(chip, how);
    ledger->over[chip][TROUBLE_GONE]++;
    ledger->tallies[TALLY_REMOVALS]++;
}

static void inject_small_faults(unsigned chip)
{
    const unsigned link = pick(VTPU_HW_LINKS);

    ledger->failed_dmas[chip]++;
    outside_inject(chip, "fail-dma", 0);
    outside_inject(chip, "drop-interrupts", 1 + pick(5));
    outside_inject(chip, "cut-link", link);
    sleep_up_to(500);
    outside_inject(chip, "mend-link", link);
    ledger->tallies[TALLY_FAULTS]++;
}

static void close_everybody(unsigned chip)
{
    struct client admin = client_open(chip);

    for (unsigned i = 0; i < CHIPS; i++)
        ledger->begun[i][TROUBLE_ADMIN]++;
    REQUIRE(CALL(&admin, SYSTEM_CLOSE, system_close, .flags = DRM_VTPU_CLOSE_EVERYBODY) == 0);
    for (unsigned i = 0; i < CHIPS; i++)
        ledger->over[i][TROUBLE_ADMIN]++;
    client_close(&admin);
}

static void stall(void)
{
    outside_stall(pick(2) ? "pause" : "freeze", pick(8) ? pick(300) : 3500);
    ledger->tallies[TALLY_STALLS]++;
}

/* A suspend is no trouble: it excuses no failure of any worker. */
static void suspend(void)
{
    machine_suspend();
    ledger->tallies[TALLY_SUSPENDS]++;
}

/* The kinds take turns, so that even a short run has them all. */
void saboteur_run(unsigned index)
{
    for (unsigned step = 4 * index; !ledger->ending; step++) {
        const unsigned chip = index + SABOTEURS * pick(CHIPS / SABOTEURS);

        sleep_up_to(2000);
        switch (step % 8) {
        case 0:
            reset(chip, kill_chip, TALLY_RESETS);
            break;
        case 1:
            inject_small_faults(chip);
            break;
        case 2:
            stall();
            break;
        case 3:
            remove_and_restore(chip, pick(REMOVAL_COUNT));
            break;
        case 4:
            reset(chip, reset_function, TALLY_FUNCTION_RESETS);
            break;
        case 5:
            suspend();
            break;
        case 6:
            reset(chip, chip_reset, TALLY_RESETS);
            break;
        default:
            close_everybody(chip);
        }
        note_progress();
    }
    _exit(0);
}
