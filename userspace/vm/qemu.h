/* SPDX-License-Identifier: MIT */
/* The QEMU process, which never outlives vtpu-vm. */
#ifndef VTPU_VM_QEMU_H
#define VTPU_VM_QEMU_H

#include <sys/types.h>

#include "options.h"
#include "server.h"

struct qemu {
    pid_t pid;   /* 0 once it is stopped */
    int port;    /* protocol.h's messages */
    int console; /* the kernel's messages */
    int output;  /* QEMU's own */
    struct server server;
};

void qemu_start(struct qemu *qemu, const struct options *options, const char *directory,
                int initramfs);

/* Ends it and its server, and gives QEMU's wait status. Safe in a signal handler. */
int qemu_stop(struct qemu *qemu);

#endif
