/* SPDX-License-Identifier: MIT */
/* What a job needs of its token. lifecycle/cancel.c creates tokens and acts on their cancels. */
#ifndef VTPU_RUNTIME_EXECUTION_TOKEN_H
#define VTPU_RUNTIME_EXECUTION_TOKEN_H

#include "runtime/execution/execution.h"

/* token_ref() and token_unref() accept NULL. */
static inline vtpu_token *token_ref(vtpu_token *token)
{
    if (token)
        token->references++;
    return token;
}

void token_unref(vtpu_token *token);

/* The error of a launch on this chip that a token has stopped. */
vtpu_status *token_cancelled(uint32_t chip);

#endif
