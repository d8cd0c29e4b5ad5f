/* SPDX-License-Identifier: MIT */
/* Cancellation tokens. <vtpu/client.h> has the common rules, and the policies. */
#ifndef VTPU_TOKEN_H
#define VTPU_TOKEN_H

#include <vtpu/client.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct vtpu_token vtpu_token;

/* Cancelling `parent`, which may be NULL, cancels the new token too. */
VTPU_API vtpu_status *vtpu_token_create(vtpu_client *client, vtpu_token *parent,
                                        vtpu_token **out_token);
/* This does not cancel it. */
VTPU_API void vtpu_token_release(vtpu_token *token);

/*
 * Cancels the token for good: no launch can be tied to it any more. If one that is tied to it is
 * unfinished, the client's policy is applied before this returns.
 */
VTPU_API void vtpu_token_cancel(vtpu_token *token);

/* Likewise, but a thread of the client's applies the policy. Safe in a signal handler. */
VTPU_API void vtpu_token_cancel_async(vtpu_token *token);

/* As vtpu_token_cancel(), but by VTPU_CANCEL_ABORT_LAUNCH, whatever the client's policy is. */
VTPU_API void vtpu_token_abort(vtpu_token *token);

/* Whether a launch that is tied to it, or to a token nested in it, is unfinished. */
VTPU_API bool vtpu_token_is_busy(vtpu_token *token);

/* Safe in a signal handler. */
VTPU_API bool vtpu_token_is_cancelled(const vtpu_token *token);

#ifdef __cplusplus
}
#endif

#endif
