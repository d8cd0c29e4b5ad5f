/* SPDX-License-Identifier: MIT */
/* Faults, resets and removes the soak test's chips. */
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

static void reset(unsigned chip, bool forced)
{
    struct client witness = client_open(chip);
    const unsigned resets = client_usage(&witness).resets;

    ledger->begun[chip][TROUBLE_RESET]++;
    if (forced && pick(2))
        chip_reset(chip);
    else if (forced)
        write_text(chip_paths(chip).sysfs, "reset", "1");
    else
        kill_chip(chip);
    AWAIT(has_recovered(&witness, resets));
    ledger->over[chip][TROUBLE_RESET]++;
    ledger->tallies[TALLY_RESETS]++;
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

/* The kinds take turns, so that even a short run has them all. */
void saboteur_run(unsigned index)
{
    for (unsigned step = 3 * index; !ledger->ending; step++) {
        const unsigned chip = index + SABOTEURS * pick(CHIPS / SABOTEURS);

        sleep_up_to(2000);
        switch (step % 6) {
        case 0:
        case 4:
            reset(chip, step % 6 == 4);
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
        default:
            close_everybody(chip);
        }
        note_progress();
    }
    _exit(0);
}
