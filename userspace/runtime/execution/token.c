/* SPDX-License-Identifier: MIT */
#include "runtime/execution/token.h"

#include <stdlib.h>

void token_unref(vtpu_token *token)
{
    while (token && !--token->references) {
        vtpu_token *parent = token->parent;

        token->client->references--;
        free(token);
        token = parent;
    }
}

vtpu_status *token_cancelled(uint32_t chip)
{
    return status_new(VTPU_CANCELLED, "chip %u: the launch was cancelled", chip);
}

bool vtpu_token_is_cancelled(const vtpu_token *token)
{
    while (token && !atomic_load(&token->cancelled))
        token = token->parent;
    return token != NULL;
}
