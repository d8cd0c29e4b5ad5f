/* SPDX-License-Identifier: MIT */
#include "runtime/job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/array.h"
#include "runtime/memory.h"
#include "runtime/scheduler.h"
#include "runtime/short_list.h"
#include "runtime/token.h"
#include "runtime/tracing.h"
#include "support/thread.h"

enum {
    /* The done word has a cache line to itself, before the launch block. */
    LAUNCH_BLOCK_OFFSET = 64,
};

struct traced_span {
    vtpu_span span;
    const vtpu_client *client;
    void (*callback)(void *context, const vtpu_span *span); /* or NULL */
    char name[];
};

static void emit_span(void *context, const vtpu_status *status)
{
    struct traced_span *traced = context;

    traced->span.status = status;
    if (traced->callback)
        traced->callback(traced->client->options.context, &traced->span);
    if (traced->client->tracing.is_on)
        tracing_warn(traced->client);
    free(traced);
}

static vtpu_status *start_span(struct job *job, enum vtpu_span_kind kind, const char *name)
{
    vtpu_client *client = job->lane->stream->client;
    size_t name_size = strlen(name) + 1;
    struct traced_span *traced = malloc(sizeof(*traced) + name_size);

    if (!traced)
        return status_out_of_memory();
    traced->client = client;
    traced->callback = client->options.trace;
    traced->span = (vtpu_span){
        .kind = kind,
        .chip = job->lane->chip->index,
        .name = memcpy(traced->name, name, name_size),
        .enqueued_ns = time_now(),
    };
    job->span = &traced->span;
    if (client->tracing.is_on)
        RETURN_IF_FAILED(tracing_create(job));
    return callback_create(client, emit_span, traced, &job->tracer);
}

vtpu_status *job_create(struct lane *lane, const struct job_type *type, enum vtpu_span_kind kind,
                        const char *name, struct job **out_job)
{
    vtpu_client *client = lane->stream->client;
    struct job *job = malloc(type->size); /* calloc() would pass by the thread's cache */
    vtpu_event *event = job ? event_create(client, 0) : NULL;

    *out_job = NULL;
    if (!event) {
        free(job);
        return status_out_of_memory();
    }
    *job = (struct job){
        .type = type,
        .lane = lane,
        .event = event,
        .id = client_new_id(client),
        .dependencies = job->few_dependencies,
        .uses = job->few_uses,
        .dependency_capacity = sizeof(job->few_dependencies) / sizeof(*job->few_dependencies),
        .use_capacity = sizeof(job->few_uses) / sizeof(*job->few_uses),
        .sync_file = -1,
    };
    memset(job + 1, 0, type->size - sizeof(*job));
    event->job = job;
    event->chip = lane->chip->index;
    lane->stream->references++;
    if (lane->stream->options.fenced) {
        event->fenced_lane = lane;
        event->replugs = lane->chip->replugs;
        lane->stream->references++;
    }

    vtpu_status *status =
        client->options.trace || client->tracing.is_on ? start_span(job, kind, name) : NULL;

    if (status)
        job_discard(job);
    else
        *out_job = job;
    return status;
}

static void job_free(struct job *job)
{
    if (job->type->release)
        job->type->release(job);
    for (size_t i = 0; i < job->dependency_count; i++)
        event_unref(job->dependencies[i].event);
    for (size_t i = 0; i < job->use_count; i++)
        block_end_use(job->uses[i].block, job->uses[i].on_its_lane);
    block_release(job->control);
    if (job->tracing)
        tracing_free(job);
    if (job->sync_file >= 0)
        close(job->sync_file);
    token_unref(job->token);
    if (job->verdict)
        vtpu_status_free(job->verdict);
    event_unref(job->event);
    job->lane->stream->references--;
    short_list_free(job->dependencies, job->few_dependencies);
    short_list_free(job->uses, job->few_uses);
    free(job);
}

void job_discard(struct job *job)
{
    if (!job)
        return;
    free(job->span);
    free(job->tracer);
    job_free(job);
}

/* Returns `items` with room for one more, or NULL and leaves them be. */
static void *make_room(void *items, const void *few, size_t count, size_t *capacity,
                       size_t item_size)
{
    if (count < *capacity)
        return items;

    void *larger = realloc(items == few ? NULL : items, 4 * count * item_size);

    if (!larger)
        return NULL;
    if (items == few)
        memcpy(larger, few, count * item_size);
    *capacity = 4 * count;
    return larger;
}

static vtpu_status *add_dependency(struct job *job, vtpu_event *event, bool inherits)
{
    if (event->done || event->last_dependent == job->id)
        return NULL;

    struct dependency *list =
        make_room(job->dependencies, job->few_dependencies, job->dependency_count,
                  &job->dependency_capacity, sizeof(*list));

    if (!list)
        return status_out_of_memory();
    job->dependencies = list;
    list[job->dependency_count++] = (struct dependency){event_ref(event), inherits};
    event->last_dependent = job->id;
    return NULL;
}

vtpu_status *job_depend(struct job *job, vtpu_event *event)
{
    if (!event)
        return NULL;
    if (event->status)
        return status_share(event->status);
    for (uint32_t i = 0; i < event->member_count; i++)
        RETURN_IF_FAILED(job_depend(job, event->members[i]));
    return event->job ? add_dependency(job, event, true) : NULL;
}

static const struct lane *ordered_lane(const struct job *job)
{
    vtpu_stream *stream = job->lane->stream;

    /* An upload never takes a recycled block, so it leaves that chance to the block's readers. */
    return stream->unordered || stream == stream->client->uploads ? NULL : job->lane;
}

vtpu_status *job_use(struct job *job, struct block *block)
{
    if (!block)
        return NULL;
    if (block_lost(block))
        return status_share(block_lost(block));

    struct use *list =
        make_room(job->uses, job->few_uses, job->use_count, &job->use_capacity, sizeof(*list));

    if (!list)
        return status_out_of_memory();
    job->uses = list;
    list[job->use_count++] = (struct use){block, block_use(block, ordered_lane(job))};
    return NULL;
}

vtpu_status *job_read(struct job *job, const struct array *array)
{
    RETURN_IF_FAILED(job_depend(job, array->definition));
    return job_use(job, array->block);
}

static bool job_uses(const struct job *job, const struct block *block)
{
    for (size_t i = 0; i < job->use_count; i++)
        if (job->uses[i].block == block)
            return true;
    return false;
}

vtpu_status *job_follow(struct job *job, vtpu_event *event)
{
    if (event->done)
        return NULL;
    for (uint32_t i = 0; i < event->member_count; i++)
        RETURN_IF_FAILED(job_follow(job, event->members[i]));
    job->keeps_order = true;
    return event->job ? add_dependency(job, event, false) : NULL;
}

vtpu_status *job_follow_users(struct job *job, const struct block *block)
{
    if (!block || (block->lane == job->lane && block->uses == block->lane_uses))
        return NULL;
    FOR_EACH_JOB (other, job->lane->stream->client)
        if (other->lane != job->lane && job_uses(other, block))
            RETURN_IF_FAILED(add_dependency(job, other->event, false));
    return NULL;
}

/* A job on another chip has no word here, but the scheduler holds this one back until it ends. */
static const struct job *guarding_job(const struct job *job, size_t index)
{
    const struct dependency *dependency = &job->dependencies[index];
    const struct job *other = dependency->event->job;

    return dependency->inherits && other && other->lane->chip == job->lane->chip ? other : NULL;
}

vtpu_status *job_seal(struct job *job, size_t buffer_count, size_t extra_size,
                      struct vtpu_launch_block **out_block, void **out_extra,
                      uint64_t *out_extra_address)
{
    size_t guards_offset =
        LAUNCH_BLOCK_OFFSET + sizeof(struct vtpu_launch_block) + buffer_count * sizeof(uint64_t);
    size_t extra_offset = guards_offset + job->dependency_count * sizeof(uint64_t);
    size_t size = extra_offset + extra_size;

    if (job->tracing)
        size = tracing_reserve_logs(job, size);
    RETURN_IF_FAILED(memory_allocate(&job->lane->chip->host, size, NULL, "a launch block", NULL,
                                     NULL, &job->control));

    char *host = block_host(job->control);
    uint64_t *guards = (uint64_t *)(host + guards_offset);
    struct vtpu_launch_block *block = (struct vtpu_launch_block *)(host + LAUNCH_BLOCK_OFFSET);

    *(uint64_t *)host = 0;
    *block = (struct vtpu_launch_block){
        .guards = job->control->address + guards_offset,
        .done = job_done_address(job),
    };
    for (size_t i = 0; i < job->dependency_count; i++) {
        const struct job *other = guarding_job(job, i);

        if (other) {
            RETURN_IF_FAILED(job_use(job, other->control));
            guards[block->guard_count++] = job_done_address(other);
        }
    }
    if (job->tracing)
        tracing_seal(job, block);
    job->argument = job->control->address + LAUNCH_BLOCK_OFFSET;
    *out_block = block;
    *out_extra = host + extra_offset;
    *out_extra_address = job->control->address + extra_offset;
    return NULL;
}

struct assembly {
    struct assembler *assembler;
    void (*emit)(struct assembler *a, const void *context);
    const void *context;
};

static void assemble(void *context)
{
    struct assembly *assembly = context;

    assembly->emit(assembly->assembler, assembly->context);
}

vtpu_status *job_assemble(vtpu_client *client,
                          void (*emit)(struct assembler *a, const void *context),
                          const void *context)
{
    client->assembler.words.count = 0;
    client->assembler.taken = 0;
    return arena_try(&client->code_arena, assemble,
                     &(struct assembly){&client->assembler, emit, context});
}

vtpu_status *job_seal_code(struct job *job, void (*emit)(struct assembler *a, const void *context),
                           const void *context)
{
    vtpu_client *client = job->lane->stream->client;
    struct vtpu_launch_block *block;
    void *code;

    RETURN_IF_FAILED(job_assemble(client, emit, context));
    if (job->tracing)
        RETURN_IF_FAILED(tracing_stamp_assembly(client));

    size_t size = client->assembler.words.count * sizeof(uint32_t);

    RETURN_IF_FAILED(job_seal(job, 0, size, &block, &code, &job->code));
    memcpy(code, client->assembler.words.at, size);
    return NULL;
}

void job_attend(struct job *job)
{
    if (!job->attended)
        job->lane->stream->client->attention++;
    job->attended = true;
}

void job_commit(struct job *job)
{
    struct lane *lane = job->lane;
    vtpu_client *client = lane->stream->client;

    if (job->tracer)
        event_add_callback(job->event, job->tracer);
    if (!lane->unfinished++)
        TAILQ_INSERT_TAIL(&client->busy_lanes, lane, busy);
    TAILQ_INSERT_TAIL(&lane->held, job, link);
    client->attention++; /* for as long as it is held */
    lane->last_job = job;
    lane->prefetch_key = job->prefetch_key;
    scheduler_advance(client);
}

void job_abort(struct job *job, const vtpu_status *verdict)
{
    if (job->verdict)
        return;
    job->verdict = status_share(verdict);
    if (job->seqno)
        TRANSPORT(job->lane->stream->client, abort, &job->lane->queue, job->seqno);
}

void job_end(struct job *job, vtpu_status *status, bool undone)
{
    struct lane *lane = job->lane;
    vtpu_client *client = lane->stream->client;

    TAILQ_REMOVE(job->seqno ? &lane->running : &lane->held, job, link);
    client->attention -= !job->seqno + job->attended;
    if (!--lane->unfinished)
        TAILQ_REMOVE(&client->busy_lanes, lane, busy);
    if (lane->last_job == job)
        lane->last_job = NULL;
    /* A job that fails may have left anything in VMEM. */
    if (status && !lane->last_job)
        lane->prefetch_key = 0;
    if (job->span)
        job->span->ended_ns = time_now();
    if (job->tracing)
        tracing_end(job, status);
    event_complete(job->event, status);
    if (job->type->finish)
        job->type->finish(job, status, undone);
    job_free(job);
    pthread_cond_broadcast(&client->changed);
}

const vtpu_status *job_inherited_error(const struct job *job)
{
    for (size_t i = 0; i < job->dependency_count; i++)
        if (job->dependencies[i].inherits && job->dependencies[i].event->status)
            return job->dependencies[i].event->status;
    return NULL;
}

struct job *job_first(const struct lane *lane)
{
    return TAILQ_EMPTY(&lane->running) ? TAILQ_FIRST(&lane->held) : TAILQ_FIRST(&lane->running);
}

struct job *job_next(const struct job *job)
{
    struct job *next = TAILQ_NEXT(job, link);

    return next || !job->seqno ? next : TAILQ_FIRST(&job->lane->held);
}
