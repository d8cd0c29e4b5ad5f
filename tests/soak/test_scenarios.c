/* SPDX-License-Identifier: MIT */
/* What befalls a guest from outside, each time with jobs running and memory mapped. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/reboot.h>
#include <unistd.h>
#include <vtpu/hw.h>
#include <vtpu/isa.h>

#include "chip.h"
#include "member.h"
#include "outside.h"

/* Longer than either heartbeat may be missed, and than the fenced job may run. */
#define STALL_MS 4000
#define TIME_LIMIT_MS 3000
#define KEY 0x5eed

static const struct scramble unchanged = {1, 0}, zeroed = {0, 0};

/* Chip 0's client is the victim. The bystander, and the victim's peer, are on chip 1. */
static struct member pair[2], bystander;
static struct member *const victim = &pair[0], *const peer = &pair[1];
static struct job spinning, fenced, summing, unrelated;
static int fence;
static unsigned resets;

/* The mailbox's last block is free in a system of two. */
static uint32_t *keepsake(struct member *member)
{
    return (uint32_t *)member->mailbox.data + MAX_MEMBERS * BLOCK_WORDS;
}

static void assert_spinning(const struct job *job)
{
    const uint64_t before = job->task->count;

    AWAIT(job->task->count > before);
}

static void start_spinning(struct job *job, struct job how)
{
    *job = how;
    job_submit(job, PROGRAM_SPIN, (struct task){0});
    assert_spinning(job);
}

static void assert_finishes(struct job *job)
{
    job->task->release = 1;
    assert_int_equal(job_finish(job).reason, DRM_VTPU_END_DONE);
}

static struct job start_scrambling(struct member *member)
{
    struct job job = {member};

    pattern_fill(member->workspace->input, MAX_BLOCKS, KEY);
    job_submit(&job, PROGRAM_SCRAMBLE,
               (struct task){ADDRESS_OF(member, input), ADDRESS_OF(member, output), MAX_BLOCKS,
                             .rounds = 1000, .key = member->tasks_used});
    return job;
}

static void assert_works(struct member *member)
{
    const struct job job = start_scrambling(member);

    assert_int_equal(job_finish(&job).reason, DRM_VTPU_END_DONE);
    assert_true(pattern_holds(member->workspace->output, MAX_BLOCKS, KEY,
                              scramble(1000, (uint32_t)job.task->key)));
}

static int open_members(void **state)
{
    member_open(victim, 0);
    member_open(peer, 1);
    member_open(&bystander, 1);
    members_join(pair, 2);
    resets = client_usage(&victim->client).resets;
    pattern_fill(keepsake(victim), 1, KEY);
    fence = -1;
    return 0;
}

static int close_members(void **state)
{
    member_close(victim);
    member_close(peer);
    member_close(&bystander);
    close(fence);
    return 0;
}

/* The victim runs a job of each kind, and its peer waits for it in a sum. */
static void get_busy(uint32_t time_limit_ms)
{
    summing = (struct job){peer};
    sum_submit(&summing, 1, 2, 1);
    AWAIT(job_waits_for(&summing, DRM_VTPU_WAITS_PEER, 0));
    start_spinning(&unrelated, (struct job){&bystander});
    start_spinning(&spinning, (struct job){victim});
    start_spinning(&fenced, (struct job){victim, DRM_VTPU_QUEUE_FENCED, time_limit_ms});
    fence = syncobj_export(&victim->client, victim->syncobj);
}

static void finish_sum(void)
{
    struct job late = {victim};

    sum_submit(&late, 0, 2, 1);
    assert_int_equal(job_finish(&late).reason, DRM_VTPU_END_DONE);
    assert_int_equal(job_finish(&summing).reason, DRM_VTPU_END_DONE);
    assert_true(sum_holds(victim, 2, 1) && sum_holds(peer, 2, 1));
}

static void stall_raises_no_alarm(void **state)
{
    get_busy(TIME_LIMIT_MS);
    outside_stall(*state, STALL_MS);
    assert_finishes(&fenced);
    /* Long enough for a few checks, which would find the time that has passed. */
    usleep(5 * VTPU_HW_BEAT_MS * 1000);
    assert_finishes(&spinning);
    assert_finishes(&unrelated);
    finish_sum();
    assert_int_equal(client_usage(&victim->client).resets, resets);
    assert_true(pattern_holds(keepsake(victim), 1, KEY, unchanged));
}

static void assert_victim_is_told(enum drm_vtpu_end_reason reason, enum drm_vtpu_close_cause cause,
                                  int error)
{
    assert_int_equal(job_finish(&spinning).reason, reason);
    assert_int_equal(job_finish(&fenced).reason, reason);
    assert_int_equal(sync_file_finish(fence), -error);

    const struct drm_vtpu_job_end end = job_finish(&summing);
    assert_int_equal(end.reason, DRM_VTPU_END_PEER_LOST);
    assert_int_equal(end.code, cause);
    assert_int_equal(end.member, 0);

    const uint64_t count = spinning.task->count;
    assert_spinning(&unrelated);
    usleep(100000);
    assert_finishes(&unrelated);
    assert_int_equal(spinning.task->count, count);
}

static void removed_chip_ends_its_jobs_and_comes_back(void **state)
{
    const enum removal how = (uintptr_t)*state;
    struct pollfd hang_up = {.fd = victim->client.fd};
    struct member newcomer;

    get_busy(0);
    chip_remove(0, how);
    /* The old file and its mappings outlive the chip, and have nothing to do with the new one. */
    chip_restore(0, how);
    assert_victim_is_told(DRM_VTPU_END_GONE, DRM_VTPU_CAUSE_GONE, ENODEV);
    assert_true(poll(&hang_up, 1, 0) == 1 && hang_up.revents & POLLHUP);
    assert_int_equal(CALL(&victim->client, BO_CREATE, bo_create, .size = PAGE), -ENODEV);
    assert_true(pattern_holds(keepsake(victim), 1, KEY, zeroed));

    member_open(&newcomer, 0);
    pattern_fill(keepsake(victim), 1, KEY);
    assert_true(pattern_holds(keepsake(&newcomer), 1, KEY, zeroed));
    assert_int_equal(client_usage(&newcomer.client).hbm_used, newcomer.mailbox.size);
    member_close(victim);
    member_close(&newcomer);
    member_open(victim, 0);

    members_join(pair, 2);
    sum_submit(&summing, 1, 2, 1);
    finish_sum();
}

static void removal_does_not_wait_for_a_sleeping_peer(void **state)
{
    const uint64_t peer_resets = chip_counter(1, "resets");

    get_busy(0);
    chip_remove_in_suspend(0);
    chip_restore(0, REMOVAL_BUTTON);
    assert_int_equal(job_finish(&spinning).reason, DRM_VTPU_END_GONE);
    assert_int_equal(sync_file_finish(fence), -ENODEV);
    assert_int_equal(job_finish(&summing).reason, DRM_VTPU_END_PEER_LOST);
    if (chip_counter(1, "resets") == peer_resets) {
        print_message("# the machine was not asleep when the chip went\n");
        skip();
    }

    assert_string_equal(read_text(chip_paths(1).sysfs, "reset_reason"), "peer-unplugged");
    assert_int_equal(job_finish(&unrelated).reason, DRM_VTPU_END_RESET);
    assert_int_equal(try_system_init(&bystander.client), 0);
    assert_works(&bystander);
}

static void assert_victim_comes_through_a_reset(void)
{
    assert_victim_is_told(DRM_VTPU_END_RESET, DRM_VTPU_CAUSE_RESET, EIO);
    assert_int_equal(try_system_init(&victim->client), 0);
    assert_int_equal(client_usage(&victim->client).resets, resets + 1);
    assert_true(pattern_holds(keepsake(victim), 1, KEY, zeroed));
    sum_submit(&summing, 1, 2, 1);
    finish_sum();
}

static void dead_chip_is_reset(void **state)
{
    get_busy(0);
    outside_inject(0, *state, 0);
    assert_victim_comes_through_a_reset();
}

static void pci_error_resets_its_chip(void **state)
{
    if (!try_read_text(chip_paths(0).sysfs, "aer_dev_fatal")) {
        print_message("# this kernel is built without AER\n");
        skip();
    }
    get_busy(0);
    outside_raise_pci_error(0, *state);
    assert_victim_comes_through_a_reset();
    assert_string_equal(read_text(chip_paths(0).sysfs, "reset_reason"), "pci-error");
}

static void lost_interrupts_only_delay(void **state)
{
    get_busy(0);
    outside_inject(0, "drop-interrupts", 4);
    assert_finishes(&fenced);
    assert_int_equal(sync_file_finish(fence), 1);
    assert_finishes(&spinning);
    finish_sum();
    for (int i = 0; i < 4; i++)
        assert_works(victim);
    assert_int_equal(client_usage(&victim->client).resets, resets);
}

static void failed_dma_costs_only_its_system(void **state)
{
    start_spinning(&unrelated, (struct job){&bystander});
    start_spinning(&spinning, (struct job){victim});
    outside_inject(0, "fail-dma", 0);

    const struct drm_vtpu_job_end end = job_finish(&spinning);
    assert_int_equal(end.reason, DRM_VTPU_END_FAULT);
    assert_int_equal(end.code, VTPU_FAULT_DMA);
    assert_finishes(&unrelated);
    assert_int_equal(try_system_init(&victim->client), 0);
    assert_works(victim);
    assert_true(pattern_holds(keepsake(victim), 1, KEY, unchanged));
}

static void cut_links_hold_up_a_sum_until_mended(void **state)
{
    outside_inject(0, "cut-link", VTPU_HW_LINK_X_PLUS);
    outside_inject(0, "cut-link", VTPU_HW_LINK_X_MINUS);
    summing = (struct job){peer};
    sum_submit(&summing, 1, 2, 1);
    AWAIT(job_waits_for(&summing, DRM_VTPU_WAITS_LINK, 0));
    assert_works(&bystander);
    outside_inject(0, "mend-link", VTPU_HW_LINK_X_PLUS);
    outside_inject(0, "mend-link", VTPU_HW_LINK_X_MINUS);
    finish_sum();
}

static void chips_start_afresh(void **state)
{
    assert_int_equal(resets, 0);
    assert_int_equal(client_usage(&victim->client).jobs_completed, 0);
    assert_true(pattern_holds(keepsake(peer), 1, KEY, zeroed));
    assert_works(victim);
    assert_works(&bystander);
}

#define SCENARIO(name, test, variant)                                         \
    {                                                                         \
        name, test, open_members, close_members, (void *)(uintptr_t)(variant) \
    }
#define TEST(test) SCENARIO(#test, test, 0)

static const struct CMUnitTest first_boot[] = {
    SCENARIO("paused_vm", stall_raises_no_alarm, "pause"),
    SCENARIO("frozen_host", stall_raises_no_alarm, "freeze"),
    SCENARIO("crowded_host", stall_raises_no_alarm, "crowd"),
    SCENARIO("stopped_heartbeat", dead_chip_is_reset, "stop-heartbeat"),
    SCENARIO("wedged_core", dead_chip_is_reset, "wedge-core"),
    SCENARIO("fatal_pci_error", pci_error_resets_its_chip, "MALF_TLP"),
    SCENARIO("non_fatal_pci_error", pci_error_resets_its_chip, "POISON_TLP"),
    SCENARIO("second_fatal_pci_error", pci_error_resets_its_chip, "MALF_TLP"),
    TEST(lost_interrupts_only_delay),
    TEST(failed_dma_costs_only_its_system),
    TEST(cut_links_hold_up_a_sum_until_mended),
    SCENARIO("hot_unplug", removed_chip_ends_its_jobs_and_comes_back, REMOVAL_BUTTON),
    SCENARIO("slot_powered_off", removed_chip_ends_its_jobs_and_comes_back, REMOVAL_POWER_OFF),
    SCENARIO("surprise_removal", removed_chip_ends_its_jobs_and_comes_back, REMOVAL_SURPRISE),
    TEST(removal_does_not_wait_for_a_sleeping_peer),
};
static const struct CMUnitTest second_boot[] = {SCENARIO("reboot", chips_start_afresh, 0)};
static const struct CMUnitTest third_boot[] = {SCENARIO("hard_reset", chips_start_afresh, 0)};

/* An argument is a pattern that chooses among the first boot's scenarios. */
int main(int argc, char **argv)
{
    setlinebuf(stdout);
    outside_init();
    programs_assemble();
    if (argc > 1) {
        cmocka_set_test_filter(argv[1]);
        return cmocka_run_group_tests(first_boot, NULL, NULL);
    }

    const long boot = outside_count_boot();
    const int failed = boot == 1   ? cmocka_run_group_tests(first_boot, NULL, NULL)
                       : boot == 2 ? cmocka_run_group_tests(second_boot, NULL, NULL)
                                   : cmocka_run_group_tests(third_boot, NULL, NULL);
    if (failed || boot == 3)
        return failed;

    open_members(NULL);
    pattern_fill(keepsake(peer), 1, KEY);
    get_busy(0);
    if (boot == 2)
        outside_reset_machine();
    reboot(RB_AUTOBOOT);
    perror("reboot");
    return 1;
}
