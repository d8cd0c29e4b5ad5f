/* SPDX-License-Identifier: MIT */
#include "runtime/process.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/handlers.h"
#include "runtime/launch.h"
#include "runtime/meeting.h"
#include "runtime/memory.h"
#include "runtime/parameters.h"
#include "runtime/scheduler.h"
#include "runtime/selector.h"
#include "runtime/short_list.h"
#include "runtime/token.h"
#include "runtime/tracing.h"

#include <xxhash.h>

static vtpu_status *explain_trap(const struct job *job, const struct drm_vtpu_job_end *end)
{
    const struct process *process = (const struct process *)job;

    return program_explain_trap(process->program, end, job->lane->chip->index, process->launch_id,
                                process->chips);
}

static vtpu_status *serve(struct job *job, uint64_t command, uint64_t index)
{
    struct process *process = (struct process *)job;
    const struct program *code = &process->program->executable->contents.program;
    vtpu_client *client = process->program->client;
    vtpu_transfer who = {
        .chip = job->lane->chip->index,
        .replica = process->index % code->replicas,
        .partition = process->index / code->replicas,
    };

    if (command != VTPU_CALL_TRANSFER || index >= code->transfer_count)
        return status_new(VTPU_INTERNAL, "chip %u: the program made a host call that it lacks",
                          who.chip);

    char *staging = block_host(process->staging);

    pthread_mutex_unlock(&client->lock);
    vtpu_status *status = handlers_serve(process->handlers, process->handler_count,
                                         &code->transfers[index], staging, who);
    pthread_mutex_lock(&client->lock);
    return status;
}

static void give_back(struct handover *handover)
{
    if (handover->buffer) {
        handover->buffer->array = array_hold(handover->old);
    } else {
        handover->value->undone = true;
        handover->value->predecessor = array_hold(handover->old);
    }
}

static void finish(struct job *job, const vtpu_status *status, bool undone)
{
    struct process *process = (struct process *)job;

    for (size_t i = 0; undone && i < process->handover_count; i++)
        give_back(&process->handovers[i]);
    if (process->selector)
        selector_note_ended(process->selector, job->lane->chip->index, status);
    if (job->meeting)
        meeting_leave(job->meeting, process->index, status);
}

static void release(struct job *job)
{
    struct process *process = (struct process *)job;

    for (size_t i = 0; process->taken_over && i < process->handover_count; i++) {
        buffer_unref(process->handovers[i].buffer);
        array_unref(process->handovers[i].old);
        array_unref(process->handovers[i].value);
    }
    program_unref(process->program);
    short_list_free(process->handovers, process->few_handovers);
    if (process->handlers)
        free(process->handlers);
}

static const struct job_type process_type = {
    .size = sizeof(struct process),
    .explain_trap = explain_trap,
    .serve = serve,
    .finish = finish,
    .release = release,
};

static vtpu_status *create(const struct launch *launch, uint32_t nth, struct process **out_process)
{
    const vtpu_launch_options *options = launch->options;
    const vtpu_executable *executable = launch->program->executable;
    const struct program *code = &executable->contents.program;
    struct lane *lane;
    struct job *job;

    RETURN_IF_FAILED(stream_lane(launch->stream, launch->chips[launch->processes[nth]], &lane));
    if (code->transfer_count || code->exchanges)
        RETURN_IF_FAILED(lane_start_watcher(lane));
    RETURN_IF_FAILED(
        job_create(lane, &process_type, VTPU_SPAN_LAUNCH, executable->info.name, &job));

    struct process *process = *out_process = (struct process *)job;

    process->program = launch->program;
    process->program->references++;
    process->index = launch->processes[nth];
    process->launch_id = options->launch_id;
    memcpy(process->chips, launch->chips, sizeof(process->chips));
    job->token = token_ref(options->token);
    job->cores = code->cores;
    if (job->span)
        job->span->launch_id = options->launch_id;
    if (job->tracing)
        tracing_set_program(job, process->program);
    process->handovers =
        SHORT_LIST(process->few_handovers, code->parameter_count + launch->update_count);
    if (options->handler_count) {
        process->handlers = calloc(options->handler_count, sizeof(*process->handlers));
        if (!process->handlers)
            return status_out_of_memory();
        process->handler_count = options->handler_count;
        memcpy(process->handlers, options->handlers,
               options->handler_count * sizeof(*process->handlers));
    }
    return process->handovers ? NULL : status_out_of_memory();
}

/* Memory that only the job has, until it ends. */
static vtpu_status *allocate_for(struct job *job, struct pool *pool, uint64_t size,
                                 const char *purpose, struct block **out_block)
{
    RETURN_IF_FAILED(
        memory_allocate(pool, size, pool->host ? NULL : job->lane, purpose, NULL, NULL, out_block));
    return job_use(job, *out_block);
}

static vtpu_status *make_updates(struct process *process, struct launch *launch)
{
    for (size_t i = 0; i < launch->update_count; i++) {
        struct launch_update *update = &launch->updates[i];
        const struct array *source =
            update->source ? update->source : launch->results[update->result];

        if (source->definition != process->job.event)
            RETURN_IF_FAILED(job_read(&process->job, source));
        if (update->old && !array_failure(update->old))
            RETURN_IF_FAILED(job_use(&process->job, update->old->block));
        RETURN_IF_FAILED(array_alias(source, &update->value));
        array_define(update->value, process->job.event);
        /* The update is not undone to a value that the job does not keep alive. */
        if (!update->old || !array_failure(update->old))
            process->handovers[process->handover_count++] =
                (struct handover){.old = update->old, .value = update->value};
    }
    return NULL;
}

/* Identifies what the job leaves in VMEM; 0 for nothing that can be relied on. */
static uint64_t prefetch_key(const vtpu_program *program, struct array *const *parameters)
{
    const struct program *code = &program->executable->contents.program;
    uint64_t key = 0;

    for (size_t i = 0; i < code->parameter_count; i++) {
        if (!code->parameters[i].prefetched)
            continue;
        if (parameters[i]->block && block_is_foreign(parameters[i]->block))
            return 0;
        key = XXH3_64bits_withSeed(&parameters[i]->id, sizeof(uint64_t), key ? key : program->id);
    }
    return key;
}

enum {
    JUMP_SIZE = 2 * sizeof(uint32_t),
};

struct trampoline {
    uint64_t done;
    size_t offset_at; /* in the launch block */
};

/*
 * VMEM holds the parameters only if the job before this one turns out to succeed. Its done word is
 * then 1, which is the flag. The jump's offset, which is not known yet, follows the buffers.
 */
static void emit_trampoline(struct assembler *a, const void *context)
{
    const struct trampoline *trampoline = context;
    struct operand done = asm_load(a, VTPU_ISA_U64, VTPU_SPACE_MEMORY, IMM(trampoline->done), 0);

    _Static_assert(VTPU_LAUNCH_PREFETCHED == 1, "the done word serves as the flags");
    ASM(a, STORE, done, IMM(VTPU_ISA_U64), IMM(VTPU_SPACE_MEMORY), REG(VTPU_ISA_R_ARGUMENT),
        IMM(offsetof(struct vtpu_launch_block, flags)));
    ASM(a, JUMP,
        asm_load(a, VTPU_ISA_S64, VTPU_SPACE_MEMORY, REG(VTPU_ISA_R_ARGUMENT),
                 (int64_t)trampoline->offset_at));
}

static vtpu_status *seal(struct process *process, const struct launch *launch,
                         const struct parameters *parameters, uint64_t code_address,
                         uint64_t constants)
{
    const vtpu_executable *executable = process->program->executable;
    const struct program *code = &executable->contents.program;
    struct job *job = &process->job;
    struct assembler *assembler = &process->program->client->assembler;
    size_t buffer_count = code->parameter_count + code->result_count;
    size_t peers_size =
        launch->meeting ? launch->meeting->count * sizeof(struct vtpu_launch_peer) : 0;

    job->prefetch_key = prefetch_key(process->program, parameters->buffers);

    bool prefetched = job->prefetch_key && job->prefetch_key == job->lane->prefetch_key;
    const struct job *before = prefetched ? job->lane->last_job : NULL;
    size_t trampoline_size = 0;

    if (before) {
        struct trampoline trampoline = {
            job_done_address(before),
            offsetof(struct vtpu_launch_block, buffers) + buffer_count * sizeof(uint64_t),
        };

        RETURN_IF_FAILED(job_use(job, before->control));
        RETURN_IF_FAILED(job_assemble(process->program->client, emit_trampoline, &trampoline));
        trampoline_size = assembler->words.count * sizeof(uint32_t);
    }

    struct vtpu_launch_block *block;
    uint64_t extra_address;
    void *extra;

    RETURN_IF_FAILED(job_seal(job, buffer_count + 1, peers_size + trampoline_size, &block, &extra,
                              &extra_address));
    block->constants = constants;
    block->scratch = process->scratch ? process->scratch->address : 0;
    block->staging = process->staging ? process->staging->address : 0;
    block->flags = prefetched ? VTPU_LAUNCH_PREFETCHED : 0;
    block->seed = launch->options->seed;
    block->replica = process->index % code->replicas;
    block->partition = process->index / code->replicas;
    block->launch_id = process->launch_id;
    block->fingerprint = executable->info.fingerprint;
    for (size_t i = 0; i < buffer_count; i++)
        block->buffers[i] = parameters->buffers[i]->address;
    if (launch->meeting) {
        meeting_describe_peers(launch->meeting, extra);
        block->peers = extra_address;
        block->epoch = 1; /* Each meeting has new mailboxes. */
    }
    job->code = code_address;
    if (before) {
        uint64_t jump = extra_address + peers_size + trampoline_size - JUMP_SIZE;

        memcpy((char *)extra + peers_size, assembler->words.at, trampoline_size);
        block->buffers[buffer_count] = (uint64_t)((int64_t)(code_address - jump) / 4);
        job->entry = extra_address + peers_size;
    }
    if (job->span)
        job->span->prefetched = prefetched;
    return NULL;
}

static vtpu_status *equip(struct process *process, struct launch *launch, uint32_t nth,
                          struct parameters *parameters)
{
    const struct program *code = &process->program->executable->contents.program;
    struct job *job = &process->job;
    struct chip *chip = job->lane->chip;
    struct array *instructions, *constants;

    RETURN_IF_FAILED(program_image(process->program, chip, &instructions, &constants));
    RETURN_IF_FAILED(job_read(job, instructions));
    if (constants)
        RETURN_IF_FAILED(job_read(job, constants));
    RETURN_IF_FAILED(parameters_prepare(parameters, process, launch, nth));
    if (code->scratch_size)
        RETURN_IF_FAILED(allocate_for(job, &chip->hbm, code->scratch_size,
                                      "a program's temporaries", &process->scratch));
    if (code->transfer_count)
        RETURN_IF_FAILED(
            allocate_for(job, &chip->host, code->staging_size, "staging", &process->staging));
    RETURN_IF_FAILED(make_updates(process, launch));
    for (size_t i = 0; i < launch->options->after_count; i++)
        RETURN_IF_FAILED(job_depend(job, launch->options->after[i]));
    for (size_t i = 0; i < launch->options->follow_count; i++)
        RETURN_IF_FAILED(job_follow(job, launch->options->follows[i]));
    for (size_t i = 0; i < code->result_count; i++)
        if (code->results[i].alias >= 0)
            RETURN_IF_FAILED(
                job_follow_users(job, parameters->buffers[code->results[i].alias]->block));
    return seal(process, launch, parameters, instructions->address,
                constants ? constants->address : 0);
}

vtpu_status *process_build(struct launch *launch, uint32_t nth, struct process **out_process)
{
    struct parameters parameters = {0};

    RETURN_IF_FAILED(create(launch, nth, out_process));

    vtpu_status *status = equip(*out_process, launch, nth, &parameters);

    parameters_release(&parameters);
    block_release((*out_process)->scratch);
    block_release((*out_process)->staging);
    return status;
}

void process_take_over(struct process *process, const struct launch *launch)
{
    for (size_t i = 0; i < process->handover_count; i++) {
        struct handover *handover = &process->handovers[i];

        array_ref(handover->old);
        array_ref(handover->value);
        if (handover->buffer) {
            handover->buffer->references++;
            handover->buffer->array = NULL;
            array_release(handover->old);
        }
    }
    process->taken_over = true;
    process->selector = launch->options->selector;
    if (process->selector)
        selector_note_enqueued(process->selector, process->job.lane->chip->index);
    if (launch->meeting)
        meeting_join(launch->meeting, process->index, &process->job, process->scratch);
    if (process->staging)
        job_attend(&process->job);
}
