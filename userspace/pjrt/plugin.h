/* SPDX-License-Identifier: MIT */
/*
 * The objects behind PJRT's handles. An error is a vtpu_status. A chip is a device, its description
 * and its one memory all at once, and a program is both an executable and a loaded one.
 */
#ifndef VTPU_PJRT_PLUGIN_H
#define VTPU_PJRT_PLUGIN_H

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include <vtpu/vtpu.h>

#include "abi.h"

#define CALL(name, arguments, function) vtpu_status *function(struct pjrt_##arguments *call);
#define ABSENT(name)
#include "calls.def" /* NOLINT(readability-redundant-declaration): some serve several calls */
#undef CALL
#undef ABSENT

struct device {
    struct client *client;
    uint32_t chip;
    struct device *itself; /* as a list of one */
    int64_t coordinates[3];
    struct pjrt_value attributes[3];
    char short_name[16], name[96], memory_name[32];
};

/* The launches since the last cancel. */
struct generation {
    atomic_int references;
    vtpu_token *token;
};

struct client {
    vtpu_client *runtime;
    vtpu_settings settings; /* as they were when it was made */
    char version[64];
    size_t device_count;
    struct device devices[VTPU_MAX_CHIPS];
    struct device *device_list[VTPU_MAX_CHIPS];
    pthread_mutex_t lock;                 /* covers changes to `current` */
    _Atomic(struct generation *) current; /* or NULL */
};

struct buffer {
    struct device *device;
    vtpu_shape shape;
    pthread_mutex_t lock; /* covers `array` and `deleted` */
    vtpu_buffer *array;   /* NULL for a token, and once deleted */
    bool deleted;
    vtpu_event *defined; /* of a token */
};

/* A program's arguments or results as JAX counts them, with tokens. */
struct leaves {
    size_t count;
    bool *is_token;
    int *types;
    int64_t *dims;
    size_t *ranks;
    const char **memory_kinds;
    size_t *memory_kind_sizes;
};

/* What the plugin needs of XLA's CompileOptionsProto. */
struct build_options {
    uint32_t replicas, partitions;
    uint32_t chips[VTPU_MAX_CHIPS]; /* of each process */
    uint64_t compile_flags;
};

struct program {
    atomic_int references;
    atomic_bool deleted;
    struct client *client;
    vtpu_executable *executable;
    vtpu_program *loaded;
    char *options;
    size_t options_size;
    struct build_options build;
    size_t process_count;
    struct device *devices[VTPU_MAX_CHIPS];
    struct pjrt_logical_id logical_ids[VTPU_MAX_CHIPS];
    struct leaves arguments, results;
    char fingerprint[24];
    struct pjrt_value cost[2];
};

#define MEMORY_KIND "device"

/* ---- api.c ---- */

__attribute__((format(printf, 2, 3), returns_nonnull)) vtpu_status *
failure(enum vtpu_code code, const char *format, ...);
#define OUT_OF_MEMORY() failure(VTPU_RESOURCE_EXHAUSTED, "out of host memory")

static inline vtpu_status *give_text(struct pjrt_get_list *call, const char *text)
{
    call->items = text;
    call->count = strlen(text);
    return NULL;
}

/* ---- cancel.c ---- */

/* Makes this the client that Ctrl-C and the Python package reach, and undoes that. */
void cancel_attach(struct client *client);
void cancel_detach(struct client *client);
vtpu_status *generation_join(struct client *client, struct generation **out_generation);
void generation_leave(struct generation *generation);

/* ---- event.c ---- */

/*
 * A PJRT event: for a vtpu_event, or for work that has already ended with that status. Each takes
 * over its argument, and neither can fail.
 */
void *event_of(vtpu_event *event);
void *event_ended(vtpu_status *status);

/* ---- buffer.c ---- */

/* A buffer with no array yet. NULL if there is no memory. */
struct buffer *buffer_new(struct device *device, const vtpu_shape *shape);
void buffer_free(struct buffer *buffer);
/* A reference to its array, which is NULL for a token. Fails if it was deleted. */
vtpu_status *buffer_hold(struct buffer *buffer, vtpu_buffer **out_array);
void buffer_let_go(struct buffer *buffer);

extern const vtpu_shape token_shape;

/* ---- options.c ---- */

/* Leaves each compile flag as it is unless the options mention it. */
vtpu_status *options_read(const char *bytes, size_t size, struct build_options *options);
/* XLA's DeviceAssignmentProto. Returns its size. */
#define ASSIGNMENT_SIZE (4 + 7 * VTPU_MAX_CHIPS)
size_t options_write_assignment(const struct build_options *options, char bytes[ASSIGNMENT_SIZE]);

/* ---- overrides.c ---- */

struct message;
/* Applies one of jit's compiler_options, or refuses it by name. */
vtpu_status *override_apply(const struct message *entry, uint64_t *compile_flags);

/* ---- callbacks.c ---- */

/* The host callbacks of one launch, as the runtime's handlers. */
struct callbacks {
    size_t handler_count;
    vtpu_handler *handlers;
    struct route *routes;
    uint32_t replicas;
};

/* Gives NULL if the launch has none. Free what it gives even if it fails. */
vtpu_status *callbacks_create(const struct pjrt_execute_options *options, size_t device_count,
                              uint32_t replicas, struct callbacks **out_callbacks);
void callbacks_free(struct callbacks *callbacks);

#endif
