/* SPDX-License-Identifier: MIT */
/*
 * Execution: getting chip programs run in the right order, and learning how they ended. It knows
 * nothing of arrays or executables.
 *
 * The model
 * - A *client* is one user of some chips. Its contexts on those chips form one *system*, which is
 *   open or *closed*. While it is closed nothing is submitted.
 * - A *job* is one run of some code on one chip: an upload, a copy, or one chip's share of a
 *   launch.
 * - A *stream* orders jobs. It has a *queue* of the driver's on each chip that it has been used on.
 * - Each job has an *event*, which outlives the job and keeps its outcome. A *join* is an event
 *   that stands for several others, its *members*.
 * - A job's *dependencies* are events that must be done before it runs. Its *uses* are the blocks
 *   of memory that it keeps from being freed.
 * - A *rendezvous* ties together jobs on several chips that exchange data: the *participants* of
 *   one launch.
 * - A system may span several *hosts*, each a process with its own client. A client then describes
 *   every chip, but has memory and jobs only on its *own*. A rendezvous with participants on other
 *   hosts has a *meeting* (meeting.h).
 * - A *token* is what a caller cancels. Each job points to its token, if it has one.
 *
 * A job is created, given its dependencies and uses, and *sealed* (job.c). It is enqueued, and
 * submitted once the chip can take it (scheduler.c). When it ends, its event gets a status and the
 * job is freed (outcome.c). The folders above add kinds of job through struct job_type, whose
 * functions are called only to answer a running job, or when one ends or is discarded.
 *
 * The files, each of which calls only those before it: system.c, messages.c, queue.c, client.c,
 * allocate.c, event.c, token.c, tracing.c, job.c, meeting.c, rendezvous.c, pairing.c, outcome.c,
 * scheduler.c, questions.c, post.c, admission.c, wait.c, callbacks.c, stream.c, progress.c. The
 * structures point to each other, so they are all defined here.
 *
 * Locks: `client->lock` covers every object of the runtime, reference counts included. Each
 * internal function, here and in the folders above, expects it to be held unless it says otherwise.
 * The lock is never held over a sleep, a compile or a user's callback, and a function that drops it
 * says so. lifecycle/lifecycle.h has the only other lock.
 */
#ifndef VTPU_RUNTIME_EXECUTION_EXECUTION_H
#define VTPU_RUNTIME_EXECUTION_EXECUTION_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include <vtpu/runtime.h>

#include "program/assembler.h"
#include "runtime/memory/memory.h"
#include "support/thread.h"

#define BIT(index) (UINT64_C(1) << (index))

/* ---- The client ---- */

struct chip {
    vtpu_client *client;
    uint32_t index;
    struct drm_vtpu_chip_info info;
    struct vtpu_isa_set instructions; /* that are known to be there */
    bool has_old_driver; /* It cannot ask the chip, which may have more instructions. */
    uint32_t resets;     /* the driver's count, as of the client's last initialisation */
    uint32_t replugs;    /* how often the chip was found unplugged, which ends all its queues */
    bool gone;           /* The chip was found unplugged, and has not been reopened. */
    struct address_space memory;
};

struct client_tracing {
    bool has_file;           /* The client's jobs go in the process's trace. This never changes. */
    bool is_aligning;        /* The marks that measure `offset` are running. */
    struct profile *profile; /* that the jobs go in, or NULL */
    /* What to add to the pod's clock to get the host's, and the bounds that jobs have put on it. */
    int64_t offset, least_offset, most_offset;
    size_t log_bytes; /* the size of the unfinished jobs' logs */
};

struct other_host {
    uint64_t chips;    /* a bit for each that it has; this never changes */
    vtpu_status *loss; /* why it is lost, or NULL */
    TAILQ_HEAD(announcement_list, announcement) unpaired; /* See pairing.h. */
    size_t unpaired_count;
    uint64_t answered; /* the last of this host's questions that it has answered */
};

/* What a client needs when its system has other hosts. Each uint64_t of hosts has a bit for each.
 */
struct client_hosts {
    uint64_t all_others; /* This never changes. */
    uint64_t lost;
    bool is_in_session;    /* Messages may be sent. */
    vtpu_status *obstacle; /* why no launch can span hosts until they are initialised; or NULL */
    TAILQ_HEAD(, rendezvous) meetings; /* those that have been announced, oldest first */
    uint64_t last_number, last_question;
    uint32_t culprit; /* the chip that the system's close began on */

    /* See do_chores() in lifecycle/together.c. */
    struct worker chore_worker;
    pthread_cond_t chore_due;
    bool must_halt, must_poll;

    struct other_host others[VTPU_MAX_HOSTS];
};

struct vtpu_client {
    /* The fields down to `hosts` never change, and need no lock. */
    struct transport *transport;
    vtpu_client_options options; /* with the defaults filled in */
    unsigned forks;              /* the process's count of forks when the client was made */
    uint32_t chip_count;         /* of the whole system */
    uint32_t first_chip;         /* the first of its own */
    uint64_t own_chips;          /* a bit for each */
    struct client_hosts *hosts;  /* NULL if the system has no other host */

    pthread_mutex_t system_lock; /* See lifecycle/lifecycle.h. */
    pthread_mutex_t lock;
    /* Broadcast when a job is submitted or ends, a sleeper leaves a queue, or a compile ends. */
    pthread_cond_t changed;
    size_t references; /* the creator's, and one for each handle and event */
    uint64_t last_id;
    bool destroyed;

    vtpu_status *closed; /* why the system is closed, or NULL while it is open */
    uint32_t close_cause;
    char close_reason[176];
    bool halted; /* The system is closed, and the chips are known to have stopped. */

    /* The client's own streams. `pushes` is for copies from one chip to another. */
    vtpu_stream *compute, *uploads, *downloads, *pushes;
    LIST_HEAD(, vtpu_stream) streams;
    TAILQ_HEAD(, queue) busy_queues;          /* the queues that have unfinished jobs */
    TAILQ_HEAD(, rendezvous) open_rendezvous; /* those that still expect a participant */
    size_t watch_requests;                    /* See scheduler.c. */
    bool watcher_missing;                     /* A queue's watcher could not be started. */
    bool was_unwatched;                       /* `watcher_missing`, as sleepers last heard it */
    struct pool *short_pool; /* It has just lacked memory that unfinished jobs will free. */

    STAILQ_HEAD(callback_list, callback) callbacks; /* those that are due to be called */
    pthread_cond_t callback_due;
    sem_t cancel_asked; /* Wakes `cancel_worker`. A signal handler may post it. */
    struct worker callback_worker, cancel_worker, terminator;

    /* Where asm_write() writes small programs. Their memory is kept for the next one. */
    struct arena code_arena;
    struct assembler assembler;

    struct client_tracing tracing;

    struct chip chips[];
};

/* ---- Streams and queues ---- */

TAILQ_HEAD(job_list, job);

/* One stream's jobs on one chip. */
struct queue {
    vtpu_stream *stream;
    struct chip *chip;
    struct transport_queue driver;
    bool is_open;       /* `driver` exists. It does not after an unplug, until it is next needed. */
    bool broken;        /* The driver has let go of the chip, so jobs' ends will not be reported. */
    uint64_t completed; /* the seqno of the last job that the chip had ended, at the last look */
    /*
     * The unfinished jobs, oldest first: those that have been submitted, and those that have not.
     */
    struct job_list running, pending;
    size_t unfinished;
    TAILQ_ENTRY(queue) busy;

    struct worker watcher; /* See scheduler.c. */
    pthread_cond_t wake;   /* Wakes the watcher. */
    uint64_t last_call;    /* the number of the last host call that the watcher answered */
    size_t sleepers;       /* the threads that are in queue_sleep() */

    struct job *last_job;  /* the last job that was enqueued, until it ends */
    uint64_t prefetch_key; /* identifies what that job leaves in VMEM if it succeeds; or 0 */

    uint32_t track;       /* the trace's track for the queue's first core, or 0 */
    int64_t traced_until; /* the end of the queue's last slice in the trace */
};

struct vtpu_stream {
    vtpu_client *client;
    vtpu_stream_options options;
    /* Each job is submitted once all its dependencies are done, and holds up no other job. */
    bool unordered;
    bool stopping; /* The stream's watchers are to end. */
    /*
     * One for the handle, and one for each job, rendezvous and exportable event. A stream with none
     * is destroyed when a stream is next created or released.
     */
    size_t references;
    struct queue *queues[VTPU_MAX_CHIPS]; /* NULL where the stream has not been used */
    LIST_ENTRY(vtpu_stream) link;
};

/* ---- Events and tokens ---- */

struct callback {
    void (*function)(void *context, const vtpu_status *status);
    void *context;
    vtpu_event *event; /* a reference, once the callback is due */
    STAILQ_ENTRY(callback) link;
};

struct vtpu_event {
    vtpu_client *client;
    size_t references;
    bool done;
    vtpu_status *status;
    struct job *job;         /* NULL once the event is done, and for a join */
    uint64_t last_dependent; /* the id of the last job that took the event as a dependency */
    struct callback_list callbacks;

    uint32_t chip;
    /*
     * What exporting the event as a sync_file needs. `fenced_queue` is NULL unless the job is on a
     * fenced stream, to which the event then keeps a reference.
     */
    struct queue *fenced_queue;
    uint64_t seqno;   /* the job's */
    uint32_t replugs; /* the chip's count when the job was made */

    /* A join is done when all its members are, and has the first error among them. */
    vtpu_event *join; /* the join that this event is a member of, until this event is done */
    vtpu_status *first_error;
    uint32_t member_count, unfinished_members;
    vtpu_event *members[];
};

struct vtpu_token {
    vtpu_client *client;
    vtpu_token *parent;
    size_t references;
    atomic_bool cancelled; /* needs no lock, so that a signal handler can set it */
};

/* ---- Jobs ---- */

struct dependency {
    vtpu_event *event;
    bool inherits; /* The job fails if the event does. Otherwise the event only has to be done. */
};

struct use {
    struct block *block;
    bool on_its_queue; /* what block_use() returned */
};

struct job {
    const struct job_type *type;
    struct queue *queue;
    vtpu_event *event;
    uint64_t id;
    uint64_t seqno; /* the job's number on the driver's queue; 0 until it is submitted */
    TAILQ_ENTRY(job) link;

    struct dependency *dependencies;
    struct use *uses;
    size_t dependency_count, dependency_capacity, use_count, use_capacity;
    struct dependency few_dependencies[2];
    struct use few_uses[6];
    int sync_file;    /* a fence that the job waits for, or -1 */
    bool keeps_order; /* An inherited error ends the job only once all dependencies are done. */

    struct block *host_block; /* See job_seal(). */
    uint64_t code, argument;  /* the addresses of the job's code and of its launch block */
    uint64_t entry;           /* where the job starts, if not at `code`; or 0 */
    uint32_t cores;           /* at most; 0 for all */
    uint64_t prefetch_key;    /* identifies what the job leaves in VMEM; or 0 */

    vtpu_token *token;
    bool cancel_seen;          /* The cancel policy has been applied for this job. */
    vtpu_status *abort_reason; /* why the job is being ended early, or NULL */
    bool requests_watch;       /* The job counts in the client's `watch_requests`. */
    bool in_handler;           /* A thread is answering its host call, so the job must not end. */
    bool refusable; /* The call that made the job has yet to return, and can report its failure. */
    struct rendezvous *rendezvous;
    struct vtpu_launch_peer *peers; /* in the host block, if the job is to join a rendezvous */

    vtpu_span *span;             /* NULL unless the client has a `trace` callback, or traces */
    struct callback *tracer;     /* reports the span, and frees it */
    struct job_tracing *tracing; /* NULL unless the job is stamped */
};

/* A kind of job, whose structure starts with a struct job. Any of the functions may be NULL. */
struct job_type {
    size_t size; /* of that structure */
    /* Takes in the results of a job that ran to its end. An error fails the job. */
    vtpu_status *(*collect)(struct job *job);
    /* Gives the error for a trap in the job's code, or NULL if it does not know that trap. */
    vtpu_status *(*explain_trap)(const struct job *job, const struct drm_vtpu_job_end *end);
    /* Answers a host call of the running job, and may drop the lock. An error fails the job. */
    vtpu_status *(*serve)(struct job *job, uint64_t command, uint64_t argument);
    /*
     * The job has ended. If `undone` is set it touched nothing, and whatever it took from its
     * caller must be given back.
     */
    void (*finish)(struct job *job, const vtpu_status *status, bool undone);
    /* Frees what the structure owns, after `finish` or when the job is discarded. */
    void (*release)(struct job *job);
};

enum {
    LAUNCH_SOURCE_SIZE = 100,
};

/* What hosts compare, to know that they have made the same launch. It has no padding. */
struct launch_identity {
    uint64_t key; /* the launch's meeting key, or else the fingerprint */
    uint64_t fingerprint, launch_id;
    uint64_t kernels_hash; /* the work hash of a program that has Pallas kernels, or 0 */
    uint32_t count;        /* of participants */
    uint8_t chips[VTPU_MAX_CHIPS];
    /* These two are only for messages. The source is the end of a "file:line", or "". */
    char name[64], source[LAUNCH_SOURCE_SIZE];
};

struct chip_doing {
    uint8_t activity; /* an enum vtpu_activity */
    uint8_t peer;
};

/* See post.h. */
struct parcel {
    char *data;
    size_t size, received;
};

struct meeting {
    uint64_t number; /* 0 until the launch is announced */
    struct launch_identity identity;
    uint64_t chips; /* a bit for each of the launch's */
    /*
     * The other hosts that have participants; and those of them whose announcements have been
     * paired, have given their mailboxes, have ended, and have been told of this one's end.
     */
    uint64_t hosts, paired, ready, ended, told;
    bool has_ended;       /* here */
    bool is_deadlocked;   /* A job here has trapped with VTPU_TRAP_DEADLOCK. */
    uint32_t stuck_polls; /* in a row, at which a job was seen to wait for a lost host */
    /* For each host: its number for the meeting, and the count of writes that must land there. */
    uint64_t numbers[VTPU_MAX_HOSTS], writes[VTPU_MAX_HOSTS];
    /* For each participant of another host. */
    uint64_t mailboxes[VTPU_MAX_CHIPS];
    struct chip_doing answers[VTPU_MAX_CHIPS];
    struct parcel *parcels; /* NULL until the first piece comes */
    uint64_t delivered;     /* a bit for each whole parcel */
};

/* The arrays here have an entry for each participant. */
struct rendezvous {
    vtpu_stream *stream;
    uint32_t count; /* of participants */
    uint32_t chips[VTPU_MAX_CHIPS];
    uint64_t own;         /* a bit for each participant that is on this host */
    uint64_t launched;    /* a bit for each participant that has joined, or was turned away */
    bool being_joined;    /* A launch that is being built has the rendezvous in hand. */
    bool listed;          /* It is in the client's `open_rendezvous`. */
    bool is_cancelled;    /* Its first error was a cancel on this host. */
    vtpu_status *failure; /* the first error of any participant */
    struct job *jobs[VTPU_MAX_CHIPS]; /* NULL before the participant joins, and after it ends */
    struct block *mailboxes[VTPU_MAX_CHIPS], *scratch[VTPU_MAX_CHIPS];
    struct meeting *meeting; /* NULL if all participants are on this host */
    TAILQ_ENTRY(rendezvous) link, meeting_link;
};

/* Whether the job must stay pending, because another host has yet to make its launch. */
static inline bool job_waits_for_hosts(const struct job *job)
{
    const struct meeting *meeting = job->rendezvous ? job->rendezvous->meeting : NULL;

    return meeting && meeting->ready != meeting->hosts;
}

/* job_first() and job_next() walk a queue's unfinished jobs, oldest first. */
static inline struct job *job_first(const struct queue *queue)
{
    return TAILQ_EMPTY(&queue->running) ? TAILQ_FIRST(&queue->pending)
                                        : TAILQ_FIRST(&queue->running);
}

static inline struct job *job_next(const struct job *job)
{
    struct job *next = TAILQ_NEXT(job, link);

    return next || !job->seqno ? next : TAILQ_FIRST(&job->queue->pending);
}

/* Walks the indices of the bits that are set in `hosts`, which is read once. */
#define FOR_EACH_HOST(host, hosts)                                     \
    for (uint64_t host##s_left = (hosts), host;                        \
         host##s_left && (host = __builtin_ctzll(host##s_left), true); \
         host##s_left &= host##s_left - 1)

#define FOR_EACH_OWN_CHIP(each, client)                                                      \
    for (struct chip *each = (client)->chips; each < (client)->chips + (client)->chip_count; \
         each++)                                                                             \
        if ((client)->own_chips & BIT(each->index))

/* Walks all of the client's unfinished jobs. The body must not end one. */
#define FOR_EACH_JOB(each, client)                                                   \
    for (struct queue *each_queue = TAILQ_FIRST(&(client)->busy_queues); each_queue; \
         each_queue = TAILQ_NEXT(each_queue, busy))                                  \
        for (struct job *each = job_first(each_queue); each; each = job_next(each))

#endif
