// SPDX-License-Identifier: MIT
// The same behaviour from every entry of the transport's table, on the sim and through the kernel.
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "../chip/code.h"
#include "transport/transport.h"

#include <cmocka.h>

#define PAGE DRM_VTPU_PAGE_SIZE
#define MIB (UINT64_C(1) << 20)
#define CODE 0x10000
#define DATA 0x20000
#define AREA 0x3ff00000 // a buffer of more than 1 MiB here lies under two tables of each level
#define CHIPS 2

#define CALL(function, ...) transport->ops->function(transport, ##__VA_ARGS__)
#define DO(...) assert_int_equal(CALL(__VA_ARGS__), 0)

struct member {
    struct transport_memory code;
    struct transport_memory data;
    struct transport_queue queue;
    struct transport_queue fenced;
    size_t code_used;
};

static struct transport *transport;
static struct member members[CHIPS];
static struct transport_queue *const queue = &members[0].queue;
static struct transport_queue *const fenced = &members[0].fenced;
static struct transport_queue *const peer = &members[1].queue;

static void furnish(uint32_t chip)
{
    struct member *member = &members[chip];
    member->code_used = 0;
    DO(memory_create, chip, PAGE, DRM_VTPU_BO_HOST, &member->code);
    DO(memory_create, chip, PAGE, 0, &member->data);
    DO(bind, &member->code, CODE, DRM_VTPU_BIND_READ_ONLY);
    DO(bind, &member->data, DATA, 0);
    DO(queue_create, chip, DRM_VTPU_QUEUE_LONG_RUNNING, 0, 4, &member->queue);
    DO(queue_create, chip, DRM_VTPU_QUEUE_FENCED, 0, 0, &member->fenced);
}

static void release(struct transport_memory *memory, uint64_t address)
{
    CALL(unbind, memory, address);
    CALL(memory_free, memory);
}

static void clear_out(struct member *member)
{
    CALL(queue_destroy, &member->queue);
    CALL(queue_destroy, &member->fenced);
    release(&member->code, CODE);
    release(&member->data, DATA);
}

static int open_transport(void **state)
{
    const struct transport_options options = {.chips = CHIPS, .sim_hbm_size = 16 * MIB};
    assert_null(transport_open(&options, &transport));
    for (uint32_t chip = 0; chip < CHIPS; chip++)
        furnish(chip);
    return 0;
}

static int close_transport(void **state)
{
    for (uint32_t chip = 0; chip < CHIPS; chip++)
        clear_out(&members[chip]);
    CALL(destroy);
    return 0;
}

static bool is_sim(void)
{
    return strcmp(transport->ops->name, "sim") == 0;
}

// Only a hang takes until then.
static int64_t patience(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec + 60) * INT64_C(1000000000);
}

static uint64_t load(uint32_t chip, const uint32_t *words, size_t size)
{
    struct member *member = &members[chip];
    assert_true(member->code_used + size <= PAGE);
    memcpy((char *)member->code.host + member->code_used, words, size);
    member->code_used += size;
    return CODE + member->code_used - size;
}

static uint64_t submit(struct transport_queue *to, struct transport_job job)
{
    job.cores = 1;
    DO(submit, to, &job);
    return to->submitted;
}

#define JOB(to, ...) .code = load((to)->chip, PROGRAM(__VA_ARGS__))
#define LAUNCH(to, ...) submit(to, (struct transport_job){JOB(to, __VA_ARGS__)})

static const struct drm_vtpu_job_end *finish(const struct transport_queue *of, uint64_t seqno)
{
    const struct drm_vtpu_job_end *end = &of->status->ends[seqno % of->depth];
    if (__atomic_load_n(&of->status->completed, __ATOMIC_ACQUIRE) < seqno)
        DO(wait, of, seqno, 0, patience());
    assert_int_equal(end->seqno, seqno);
    return end;
}

static uint64_t peek(uint64_t address)
{
    const struct transport_job job = {
        JOB(queue, LOAD(R(4), ARGUMENT, K(0)), OP(TRAP, K(3), R(4), K(0))), .argument = address};
    const struct drm_vtpu_job_end *end = finish(queue, submit(queue, job));
    assert_true(end->reason == DRM_VTPU_END_TRAPPED && end->code == 3);
    return end->values[0];
}

static const struct drm_vtpu_job_end *poke(uint64_t address, int value)
{
    const struct transport_job job = {JOB(queue, STORE(K(value), ARGUMENT, K(0)), HALT),
                                      .argument = address};
    return finish(queue, submit(queue, job));
}

static void await_waiting(const struct transport_queue *of, uint64_t kind, uint64_t detail)
{
    int64_t deadline = patience();
    while (__atomic_load_n(&of->status->waiting, __ATOMIC_ACQUIRE) != (kind | detail << 32)) {
        assert_true(patience() - deadline < INT64_C(60000000000));
        usleep(500);
        DO(wait, of, 0, 0, 0);
    }
}

static struct drm_vtpu_usage usage(uint32_t chip)
{
    struct drm_vtpu_usage answer;
    DO(query, chip, DRM_VTPU_QUERY_USAGE, &answer, sizeof answer);
    return answer;
}

static void assert_closed(enum drm_vtpu_close_cause cause, uint32_t culprit)
{
    struct drm_vtpu_system_info info;
    DO(query, 0, DRM_VTPU_QUERY_SYSTEM, &info, sizeof info);
    assert_int_equal(info.cause, cause);
    assert_int_equal(info.culprit, culprit);
    assert_int_equal(CALL(submit, queue, &(struct transport_job){0}), -ECANCELED);
    assert_true(queue->status->closed && peer->status->closed);
}

static void assert_end(const struct drm_vtpu_job_end *end, enum drm_vtpu_end_reason reason,
                       enum drm_vtpu_close_cause cause, uint32_t member)
{
    assert_int_equal(end->reason, reason);
    assert_int_equal(end->code, cause);
    assert_int_equal(end->member, member);
}

static void assert_members_talk(void)
{
    uint64_t sender = LAUNCH(peer, OP(SIGNAL, K(0), K(DATA + 64), K(1)), HALT);
    uint64_t waiter = LAUNCH(queue, OP(WAIT, K(1), K(DATA + 64), K(1)), HALT);
    assert_int_equal(finish(peer, sender)->reason, DRM_VTPU_END_DONE);
    assert_int_equal(finish(queue, waiter)->reason, DRM_VTPU_END_DONE);
}

static void queries_describe_each_member(void **state)
{
    struct {
        struct drm_vtpu_chip_info chip;
        uint64_t future;
    } answer = {.future = 1};
    DO(query, 1, DRM_VTPU_QUERY_CHIP, &answer, sizeof answer);
    assert_true(answer.chip.chip_index == 1 && answer.chip.x == 1 && answer.future == 0);
    assert_int_equal(answer.chip.vmem_size, VTPU_ISA_VMEM_SIZE);
    assert_int_equal(usage(1).client_hbm_used, PAGE);

    struct drm_vtpu_system_info info;
    DO(query, 1, DRM_VTPU_QUERY_SYSTEM, &info, sizeof info);
    assert_true(info.members == CHIPS && info.member == 1 && info.cause == DRM_VTPU_CAUSE_NONE);
    assert_int_equal(CALL(query, 0, 99, &info, sizeof info), -EINVAL);
}

static void hbm_comes_back_zeroed(void **state)
{
    for (unsigned round = 0; round < 2; round++) {
        struct transport_memory memory;
        DO(memory_create, 0, 5 * MIB - 1, 0, &memory);
        assert_true(memory.size == 5 * MIB && !memory.host);
        DO(bind, &memory, AREA, 0);
        for (uint64_t at = MIB - 8; at < 5 * MIB; at += MIB) {
            assert_int_equal(peek(AREA + at), 0);
            poke(AREA + at, 9);
            assert_int_equal(peek(AREA + at), 9);
        }
        release(&memory, AREA);
        assert_int_equal(usage(0).client_hbm_used, PAGE);
    }
}

static void all_free_hbm_fits_one_buffer_however_it_is_scattered(void **state)
{
    struct transport_memory pieces[8], whole;
    for (unsigned i = 0; i < 8; i++)
        DO(memory_create, 0, (i + 1) * PAGE, 0, &pieces[i]);
    for (unsigned i = 0; i < 8; i += 2)
        CALL(memory_free, &pieces[i]);

    uint64_t room = usage(0).hbm_free;
    assert_int_equal(CALL(memory_create, 0, room + 1, 0, &whole), -ENOSPC);
    DO(memory_create, 0, room, 0, &whole);
    DO(bind, &whole, AREA, 0);
    for (int page = 1; page <= 20; page++)
        poke(AREA + room - page * PAGE, page);
    for (int page = 1; page <= 20; page++)
        assert_int_equal(peek(AREA + room - page * PAGE), page);

    release(&whole, AREA);
    for (unsigned i = 1; i < 8; i += 2)
        CALL(memory_free, &pieces[i]);
    assert_int_equal(usage(0).client_hbm_used, PAGE);
}

static void parts_of_a_buffer_can_be_bound_again_side_by_side(void **state)
{
    const uint64_t again = AREA + 8 * PAGE;
    struct transport_memory memory;
    DO(memory_create, 0, 4 * PAGE, 0, &memory);
    DO(bind, &memory, AREA, 0);
    DO(bind_part, &memory, 2 * PAGE, 2 * PAGE, again);
    DO(bind_part, &memory, 0, PAGE, again + 2 * PAGE);
    for (int page = 0; page < 3; page++)
        poke(again + page * PAGE, page + 1);
    for (int page = 0; page < 4; page++)
        assert_int_equal(peek(AREA + page * PAGE), ((int[]){3, 0, 1, 2})[page]);

    assert_int_equal(CALL(bind_part, &memory, 3 * PAGE, 2 * PAGE, again + 4 * PAGE), -EINVAL);
    assert_int_equal(CALL(bind_part, &memory, 8, PAGE, again + 4 * PAGE), -EINVAL);
    assert_int_equal(CALL(bind_part, &memory, 0, PAGE, again + PAGE), -EEXIST);
    assert_int_equal(CALL(unbind_range, 0, memory.context, again + PAGE, 2 * PAGE), -EINVAL);
    DO(unbind_range, 0, memory.context, again, 4 * PAGE);
    assert_int_equal(CALL(unbind_range, 0, memory.context, again, 4 * PAGE), -ENOENT);
    assert_int_equal(peek(AREA), 3);
    release(&memory, AREA);
    assert_int_equal(usage(0).client_hbm_used, PAGE);
}

static void bad_buffers_and_bindings_are_refused(void **state)
{
    struct transport_memory memory, *data = &members[0].data;
    assert_int_equal(CALL(memory_create, 0, 0, 0, &memory), -EINVAL);
    assert_int_equal(CALL(memory_create, 0, UINT64_MAX, 0, &memory), -EINVAL);
    assert_int_equal(CALL(memory_create, 0, PAGE, DRM_VTPU_BO_USER, &memory), -EINVAL);
    assert_int_equal(CALL(memory_import, 0, -1, &memory), -EBADF);
    assert_int_equal(CALL(bind, data, CODE, 0), -EEXIST);
    assert_int_equal(CALL(bind, data, 0, 0), -EINVAL);
    assert_int_equal(CALL(bind, data, AREA + 8, 0), -EINVAL);
    assert_int_equal(CALL(bind, data, UINT64_C(1) << 48, 0), -EINVAL);
    assert_int_equal(CALL(unbind, data, AREA), -ENOENT);
}

static void the_chip_reaches_the_callers_own_pages(void **state)
{
    uint64_t *pages =
        mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct transport_memory memory;
    assert_int_equal(mprotect((char *)pages + PAGE, PAGE, PROT_NONE), 0);
    assert_int_equal(CALL(memory_from_user, 0, pages, 2 * PAGE, 0, &memory), -EFAULT);
    assert_int_equal(CALL(memory_from_user, 0, pages + 1, PAGE, 0, &memory), -EINVAL);

    DO(memory_from_user, 0, pages, PAGE, 0, &memory);
    DO(bind, &memory, AREA, 0);
    poke(AREA + 8, 5);
    assert_int_equal(pages[1], 5);
    release(&memory, AREA);

    DO(memory_from_user, 0, pages, PAGE, DRM_VTPU_BO_READ_ONLY, &memory);
    assert_int_equal(CALL(bind, &memory, AREA, 0), -EACCES);
    DO(bind, &memory, AREA, DRM_VTPU_BIND_READ_ONLY);
    assert_int_equal(poke(AREA, 1)->code, VTPU_FAULT_READ_ONLY);
    release(&memory, AREA);
    munmap(pages, 2 * PAGE);
}

static void two_imports_share_memory_and_are_freed_apart(void **state)
{
    struct transport_memory source, first, second;
    int fd;
    DO(memory_create, 1, PAGE, DRM_VTPU_BO_HOST, &source);
    if (is_sim()) {
        fd = memfd_create("import", MFD_CLOEXEC);
        assert_int_equal(ftruncate(fd, PAGE), 0);
    } else {
        DO(memory_export, &source, &fd);
    }
    DO(memory_import, 0, fd, &first);
    DO(memory_import, 0, fd, &second);
    close(fd);
    CALL(memory_free, &source);

    DO(bind, &first, AREA, 0);
    poke(AREA, 6);
    release(&first, AREA);
    DO(bind, &second, AREA, 0);
    assert_int_equal(peek(AREA), 6);
    release(&second, AREA);
}

static void *abort_first_job(void *unused)
{
    usleep(2000);
    CALL(abort, queue, 1);
    return NULL;
}

static void a_full_queue_pushes_back(void **state)
{
    LAUNCH(queue, SPIN);
    struct transport_job job = {JOB(queue, HALT)};
    while (queue->submitted < queue->depth)
        submit(queue, job);
    assert_int_equal(CALL(submit, queue, &job), -EBUSY);
    assert_int_equal(CALL(wait, queue, 1, 0, 0), -ETIME);
    assert_int_equal(CALL(wait, queue, queue->depth + 1, 0, 0), -EINVAL);

    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, abort_first_job, NULL), 0);
    job.deadline_ns = patience();
    for (unsigned i = 0; i < 600; i++)
        submit(queue, job);
    pthread_join(thread, NULL);
    assert_int_equal(finish(queue, queue->submitted)->reason, DRM_VTPU_END_DONE);
}

static void a_job_waits_for_another_queue_and_for_fences(void **state)
{
    int fence;
    LAUNCH(fenced, SPIN);
    DO(fence_export, fenced, 1, &fence);
    const struct drm_vtpu_job_id first = {.queue = fenced->id, .seqno = 1};
    submit(queue, (struct transport_job){JOB(queue, HALT), .waits = &first, .wait_count = 1});
    const struct transport_job behind = {JOB(peer, HALT), .fences = &fence, .fence_count = 1};
    for (unsigned i = 0; i < 2; i++)
        submit(peer, behind);
    await_waiting(queue, DRM_VTPU_WAITS_QUEUE, fenced->id);
    await_waiting(peer, DRM_VTPU_WAITS_SYNCOBJ, 0);

    DO(abort, peer, 1);
    assert_true(finish(peer, 1)->reason == DRM_VTPU_END_CANCELLED && !finish(peer, 1)->flags);
    struct pollfd signalled = {.fd = fence, .events = POLLIN};
    assert_int_equal(poll(&signalled, 1, 0), 0);
    DO(abort, fenced, 1);
    assert_int_equal(poll(&signalled, 1, 60000), 1);
    assert_int_equal(finish(queue, 1)->reason, DRM_VTPU_END_DONE);
    assert_int_equal(finish(peer, 2)->reason, DRM_VTPU_END_DONE);
    close(fence);
}

static void a_host_call_is_answered_once(void **state)
{
    LAUNCH(queue, OP(HOST_CALL, R(4), K(1), K(2), K(3)), OP(TRAP, K(0), R(4), K(0)));
    DO(wait, queue, 1, DRM_VTPU_WAIT_HOST_CALL, patience());
    const struct drm_vtpu_queue_status *status = queue->status;
    uint64_t call = __atomic_load_n(&status->call, __ATOMIC_ACQUIRE);
    assert_true(status->call_seqno == 1 && status->call_command == 1);
    assert_true(status->call_args[0] == 2 && status->call_args[1] == 3);

    DO(answer, queue, call, 44);
    assert_int_equal(CALL(answer, queue, call, 45), -ESTALE);
    assert_int_equal(finish(queue, 1)->values[0], 44);
}

static void a_close_ends_every_job_and_keeps_memory(void **state)
{
    int fence;
    poke(DATA, 8);
    LAUNCH(fenced, SPIN);
    DO(fence_export, fenced, 1, &fence);
    submit(queue, (struct transport_job){JOB(queue, HALT), .fences = &fence, .fence_count = 1});
    close(fence);
    LAUNCH(peer, OP(WAIT, K(0), K(DATA), K(1)), HALT);
    await_waiting(peer, DRM_VTPU_WAITS_PEER, 0);

    DO(system_close);
    DO(wait, peer, 1, 0, 0);
    assert_end(finish(peer, 1), DRM_VTPU_END_CLOSED, DRM_VTPU_CAUSE_CLIENT, 0);
    assert_int_equal(finish(peer, 1)->flags, DRM_VTPU_JOB_STARTED);
    assert_end(finish(queue, 2), DRM_VTPU_END_CLOSED, DRM_VTPU_CAUSE_CLIENT, 0);
    assert_closed(DRM_VTPU_CAUSE_CLIENT, 0);
    DO(system_init);
    assert_true(!queue->status->closed && !peer->status->closed);
    assert_int_equal(peek(DATA), 8);
    assert_members_talk();
}

static void a_fault_and_a_time_out_name_their_member(void **state)
{
    LAUNCH(queue, SPIN);
    const struct drm_vtpu_job_end *end = finish(peer, LAUNCH(peer, LOAD(R(4), K(AREA), K(0))));
    assert_end(end, DRM_VTPU_END_FAULT, (int)VTPU_FAULT_UNMAPPED, 0);
    assert_true(end->address == AREA && end->pc == CODE);
    assert_end(finish(queue, 1), DRM_VTPU_END_PEER_LOST, DRM_VTPU_CAUSE_FAULT, 1);
    assert_closed(DRM_VTPU_CAUSE_FAULT, 1);

    DO(system_init);
    submit(fenced, (struct transport_job){JOB(fenced, SPIN), .time_limit_ms = 5});
    assert_int_equal(finish(fenced, 1)->reason, DRM_VTPU_END_TIMED_OUT);
    assert_closed(DRM_VTPU_CAUSE_TIMEOUT, 0);
}

static void a_dead_chip_is_reset_and_loses_only_its_hbm(void **state)
{
    static const enum transport_fault faults[] = {TRANSPORT_FAULT_RESET, TRANSPORT_FAULT_WEDGE_CORE,
                                                  TRANSPORT_FAULT_STOP_HEARTBEAT};
    for (unsigned i = 0; i < 3; i++) {
        uint32_t resets = usage(0).resets;
        poke(DATA, 1);
        uint64_t own = LAUNCH(queue, SPIN), other = LAUNCH(peer, SPIN);
        DO(inject_fault, 0, faults[i], 0);
        assert_end(finish(queue, own), DRM_VTPU_END_RESET, DRM_VTPU_CAUSE_RESET, 0);
        assert_end(finish(peer, other), DRM_VTPU_END_PEER_LOST, DRM_VTPU_CAUSE_RESET, 0);
        DO(system_init);
        assert_int_equal(usage(0).resets, resets + 1);
        assert_int_equal(peek(DATA), 0);
        assert_members_talk();
    }
}

static void a_stopped_heartbeat_closes_the_system(void **state)
{
    LAUNCH(queue, OP(WAIT, K(1), K(DATA), K(1)), HALT);
    DO(heartbeat_stop);
    assert_int_equal(finish(queue, 1)->code, DRM_VTPU_CAUSE_HEARTBEAT);
    DO(system_init);
    assert_members_talk();
}

static void lost_interrupts_and_cut_links_only_delay(void **state)
{
    DO(inject_fault, 0, TRANSPORT_FAULT_DROP_INTERRUPTS, 1);
    DO(inject_fault, 0, TRANSPORT_FAULT_CUT_LINK, 0);
    LAUNCH(queue, OP(SIGNAL, K(1), K(DATA), K(1)), HALT);
    await_waiting(queue, DRM_VTPU_WAITS_LINK, 1);
    DO(inject_fault, 0, TRANSPORT_FAULT_MEND_LINK, 0);
    assert_int_equal(finish(queue, 1)->reason, DRM_VTPU_END_DONE);

    assert_int_equal(CALL(inject_fault, 0, TRANSPORT_FAULT_WEDGE_CORE, 99), -ERANGE);
    DO(inject_fault, 0, TRANSPORT_FAULT_FAIL_DMA, 0);
    assert_int_equal(poke(DATA, 1)->code, VTPU_FAULT_DMA);
}

static void an_unplugged_chip_comes_back_empty(void **state)
{
    LAUNCH(queue, SPIN);
    LAUNCH(peer, SPIN);
    DO(inject_fault, 1, TRANSPORT_FAULT_UNPLUG, 0);
    assert_end(finish(peer, 1), DRM_VTPU_END_GONE, DRM_VTPU_CAUSE_GONE, 1);
    assert_end(finish(queue, 1), DRM_VTPU_END_PEER_LOST, DRM_VTPU_CAUSE_GONE, 1);
    assert_int_equal(CALL(system_init), -ENOLINK);
    assert_int_equal(CALL(chip_reopen, 1), -ENODEV);

    DO(inject_fault, 1, TRANSPORT_FAULT_REPLUG, 0);
    DO(chip_reopen, 0);
    DO(chip_reopen, 1);
    struct member old = members[1];
    furnish(1);
    assert_int_equal(CALL(submit, &old.queue, &(struct transport_job){0}), -ENODEV);
    assert_int_equal(CALL(bind, &old.data, AREA, 0), -ENODEV);
    clear_out(&old);
    assert_int_equal(usage(1).client_hbm_used, PAGE);
    assert_members_talk();
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_transport, close_transport)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(queries_describe_each_member),
        TEST(hbm_comes_back_zeroed),
        TEST(all_free_hbm_fits_one_buffer_however_it_is_scattered),
        TEST(parts_of_a_buffer_can_be_bound_again_side_by_side),
        TEST(bad_buffers_and_bindings_are_refused),
        TEST(the_chip_reaches_the_callers_own_pages),
        TEST(two_imports_share_memory_and_are_freed_apart),
        TEST(a_full_queue_pushes_back),
        TEST(a_job_waits_for_another_queue_and_for_fences),
        TEST(a_host_call_is_answered_once),
        TEST(a_close_ends_every_job_and_keeps_memory),
        TEST(a_fault_and_a_time_out_name_their_member),
        TEST(a_dead_chip_is_reset_and_loses_only_its_hbm),
        TEST(a_stopped_heartbeat_closes_the_system),
        TEST(lost_interrupts_and_cut_links_only_delay),
        TEST(an_unplugged_chip_comes_back_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
