/* SPDX-License-Identifier: MIT */
/* Copies each command once, finds what it names, and hands it to the part that owns that. */
#include "chip/commands.h"

#include <inttypes.h>
#include <string.h>

#include "chip/context.h"
#include "chip/events.h"
#include "chip/hbm.h"
#include "chip/job.h"
#include "chip/mmu.h"
#include "chip/queue.h"

static enum vtpu_hw_result run_context_command(struct vtpu_chip *chip,
                                               const struct vtpu_hw_command *command)
{
    if (command->id >= VTPU_HW_CONTEXTS)
        return VTPU_HW_BAD_ID;
    struct context *context = chip->contexts[command->id];
    if (command->opcode == VTPU_HW_CMD_CREATE_CONTEXT)
        return context ? VTPU_HW_BAD_ID : chip_context_create(chip, command);
    if (!context)
        return VTPU_HW_BAD_ID;

    switch (command->opcode) {
    case VTPU_HW_CMD_DESTROY_CONTEXT:
        chip_context_destroy(context);
        return VTPU_HW_OK;
    case VTPU_HW_CMD_CLOSE_CONTEXT:
        return chip_context_close(context, command->close.cause, command->close.member);
    case VTPU_HW_CMD_REOPEN_CONTEXT:
        chip_context_reopen(context);
        return VTPU_HW_OK;
    case VTPU_HW_CMD_JOIN_SYSTEM:
        return chip_context_join(context, command);
    case VTPU_HW_CMD_TLB_LOAD:
        return chip_mmu_load(context, command->range.start, command->range.size);
    default:
        return chip_mmu_invalidate(context, command->range.start, command->range.size);
    }
}

static enum vtpu_hw_result run_queue_command(struct vtpu_chip *chip,
                                             const struct vtpu_hw_command *command)
{
    if (command->id >= VTPU_HW_QUEUES)
        return VTPU_HW_BAD_ID;
    struct queue *queue = chip->queues[command->id];
    if (command->opcode == VTPU_HW_CMD_CREATE_QUEUE)
        return queue ? VTPU_HW_BAD_ID : chip_queue_create(chip, command);
    if (!queue)
        return VTPU_HW_BAD_ID;

    switch (command->opcode) {
    case VTPU_HW_CMD_DESTROY_QUEUE:
        chip_queue_destroy(queue);
        return VTPU_HW_OK;
    case VTPU_HW_CMD_ABORT_JOB:
        chip_queue_abort(queue, command->abort.sequence);
        return VTPU_HW_OK;
    default:
        return chip_job_answer(queue, command->answer.call, command->answer.value);
    }
}

static enum vtpu_hw_result clear_hbm(struct vtpu_chip *chip, const struct vtpu_hw_command *command)
{
    uint64_t start = command->range.start;
    uint64_t size = command->range.size;
    if (command->id)
        return VTPU_HW_BAD_ID;
    if ((start | size) % VTPU_HW_PAGE_SIZE || size > VTPU_HW_MAX_RANGE)
        return VTPU_HW_BAD_VALUE;
    if (start > chip->hbm_size || size > chip->hbm_size - start)
        return VTPU_HW_BAD_ADDRESS;

    chip_unlock(chip);
    chip_hbm_clear(chip->hbm + start, size, chip->hbm_is_shared);
    chip_lock(chip);
    return VTPU_HW_OK;
}

static enum vtpu_hw_result run_command(struct vtpu_chip *chip,
                                       const struct vtpu_hw_command *command)
{
    switch (command->opcode) {
    case VTPU_HW_CMD_CREATE_CONTEXT:
    case VTPU_HW_CMD_DESTROY_CONTEXT:
    case VTPU_HW_CMD_CLOSE_CONTEXT:
    case VTPU_HW_CMD_REOPEN_CONTEXT:
    case VTPU_HW_CMD_JOIN_SYSTEM:
    case VTPU_HW_CMD_TLB_LOAD:
    case VTPU_HW_CMD_TLB_INVALIDATE:
        return run_context_command(chip, command);
    case VTPU_HW_CMD_CLEAR:
        return clear_hbm(chip, command);
    case VTPU_HW_CMD_CREATE_QUEUE:
    case VTPU_HW_CMD_DESTROY_QUEUE:
    case VTPU_HW_CMD_ABORT_JOB:
    case VTPU_HW_CMD_ANSWER_CALL:
        return run_queue_command(chip, command);
    default:
        return VTPU_HW_BAD_OPCODE;
    }
}

static void run_slot(struct vtpu_chip *chip, struct vtpu_hw_command *slot)
{
    struct vtpu_hw_command command;
    memcpy(&command, slot, sizeof command);
    /* The host can still write the slot, so the compiler must never go back to it. */
    atomic_signal_fence(memory_order_seq_cst);

    enum vtpu_hw_result result = run_command(chip, &command);
    /* An answer can always cross its job's end, through no fault of the host's. */
    if (result != VTPU_HW_OK && result != VTPU_HW_NO_CALL) {
        chip_report_mistake(chip, "command %u for id %u failed with result %u", command.opcode,
                            command.id, result);
    }
    __atomic_store_n(&slot->result, result, __ATOMIC_RELEASE);
}

void chip_commands_run(struct vtpu_chip *chip, uint32_t tail)
{
    if (chip->status & VTPU_HW_STATUS_RING_ERROR) {
        chip_report_mistake(chip, "the command ring has failed, and needs a reset");
        return;
    }
    chip->command_tail = tail;
    if (tail == chip->command_head)
        return;

    struct host_window window;
    if (tail - chip->command_head > VTPU_HW_COMMAND_SLOTS ||
        !chip_window_open(&chip->bus, &window, chip->command_ring, VTPU_HW_PAGE_SIZE, true)) {
        chip_report_mistake(chip, "cannot read commands %u to %u from a ring at %#" PRIx64,
                            chip->command_head, tail, chip->command_ring);
        chip_report_error(chip, VTPU_HW_STATUS_RING_ERROR);
        return;
    }
    struct vtpu_hw_command *ring = chip_window_at(&window, 0);
    for (; chip->command_head != tail; chip->command_head++)
        run_slot(chip, &ring[chip->command_head % VTPU_HW_COMMAND_SLOTS]);
    chip_window_close(&chip->bus, &window);
}
