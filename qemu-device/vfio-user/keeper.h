/* SPDX-License-Identifier: MIT */
/* The keeper: a small process that hangs up on QEMU gently, however the server ends. */
#ifndef VTPU_SERVER_KEEPER_H
#define VTPU_SERVER_KEEPER_H

#include <stdbool.h>

/* Call it before there are threads or sockets. On failure sets errno. */
bool keeper_start(void);
void keeper_stop(void);

/* Hands over a copy of a chip's connection, or with -1 says that it is over. */
void keeper_hold(unsigned chip, int connection);

#endif
