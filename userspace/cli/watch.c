// SPDX-License-Identifier: MIT
// The thread that turns a signal or a timeout into a cancel.
#include "cli/watch.h"

#include "cli/messages.h"
#include "trace/trace.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

// Signals that come closer together than this are one request: `timeout` sends each twice.
#define SAME_REQUEST_SECONDS 0.5

enum {
    STOPPED = -1,
    TIMED_OUT = 0,
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

// Returns a signal's number, STOPPED or TIMED_OUT. A deadline of 0 never passes.
static int next_request(const struct watch *watch, double deadline)
{
    for (;;) {
        struct pollfd files[] = {{watch->stop, POLLIN}, {watch->signals, POLLIN}};
        double left = deadline - now();
        if (deadline && left <= 0)
            return TIMED_OUT;
        struct timespec limit = {(time_t)left, (long)((left - (double)(time_t)left) * 1e9)};
        struct signalfd_siginfo signal;
        if (ppoll(files, 2, deadline ? &limit : NULL, NULL) <= 0)
            continue;
        if (files[0].revents)
            return STOPPED;
        if (read(watch->signals, &signal, sizeof(signal)) == sizeof(signal))
            return (int)signal.ssi_signo;
    }
}

static const char *consequence(enum vtpu_cancel_policy policy)
{
    switch (policy) {
    case VTPU_CANCEL_ABORT_LAUNCH:
        return "the launch is aborted";
    case VTPU_CANCEL_TERMINATE:
        return "the heartbeats stop, and the process will end with status 42";
    case VTPU_CANCEL_IGNORE:
        return "the cancel is ignored, and the program runs on; a further Ctrl-C ends the process";
    case VTPU_CANCEL_DEFAULT:
    case VTPU_CANCEL_CLOSE_CHIPS:
        break;
    }
    return "this process's work on the chips is closed";
}

static void cancel(struct watch *watch, int request)
{
    char cause[64];
    if (request == TIMED_OUT)
        snprintf(cause, sizeof(cause), "timed out after %g s", watch->timeout);
    else
        snprintf(cause, sizeof(cause), "interrupted by SIG%s", sigabbrev_np(request));

    vtpu_progress progress = {.size = sizeof(progress)};
    pthread_mutex_lock(&watch->lock);
    if (watch->awaited)
        vtpu_status_free(vtpu_event_progress(watch->awaited, &progress));
    pthread_mutex_unlock(&watch->lock);
    say("%s%s%s", cause, *progress.text ? ", waiting for the program to end: " : "", progress.text);
    say("cancelling by the policy %s: %s", vtpu_cancel_policy_name(watch->policy),
        consequence(watch->policy));
    if (watch->token) {
        watch->cancelled = true;
        vtpu_token_cancel(watch->token);
    }
}

// The driver releases all that the process held.
static void end_process(int request)
{
    trace_flush();
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, request);
    signal(request, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(request);
}

static void *keep_watch(void *context)
{
    struct watch *watch = context;
    int request = next_request(watch, watch->timeout ? now() + watch->timeout : 0);
    if (request == STOPPED)
        return NULL;
    cancel(watch, request);
    double quiet_until = now() + SAME_REQUEST_SECONDS;
    while ((request = next_request(watch, 0)) != STOPPED)
        if (now() > quiet_until)
            end_process(request);
    return NULL;
}

static void release(struct watch *watch)
{
    close(watch->signals);
    close(watch->stop);
    vtpu_token_release(watch->token);
}

bool watch_start(struct watch *watch, vtpu_client *client, double timeout)
{
    *watch = (struct watch){
        .policy = vtpu_client_cancel_policy(client),
        .timeout = timeout,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (watch->policy != VTPU_CANCEL_IGNORE &&
        !succeeded(vtpu_token_create(client, NULL, &watch->token)))
        return false;

    // The library's threads take no signals, so this thread is the only one that has to block them.
    sigset_t requests;
    sigemptyset(&requests);
    sigaddset(&requests, SIGINT);
    sigaddset(&requests, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &requests, NULL);
    watch->signals = signalfd(-1, &requests, SFD_CLOEXEC | SFD_NONBLOCK);
    watch->stop = eventfd(0, EFD_CLOEXEC);
    int error = watch->signals < 0 || watch->stop < 0
                    ? errno
                    : pthread_create(&watch->thread, NULL, keep_watch, watch);
    if (error)
        release(watch);
    return !error || fail("cannot watch for Ctrl-C: %s", strerror(error));
}

static void set_awaited(struct watch *watch, vtpu_event *event)
{
    pthread_mutex_lock(&watch->lock);
    watch->awaited = event;
    pthread_mutex_unlock(&watch->lock);
}

vtpu_status *watch_wait(struct watch *watch, vtpu_event *event)
{
    set_awaited(watch, event);
    vtpu_status *status = vtpu_event_wait(event);
    set_awaited(watch, NULL);
    return status;
}

bool watch_stop(struct watch *watch)
{
    eventfd_write(watch->stop, 1);
    pthread_join(watch->thread, NULL);
    release(watch);
    return !watch->cancelled;
}
