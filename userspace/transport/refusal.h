// SPDX-License-Identifier: MIT
// Explaining which of the driver's limits refused a call. By themselves ENOSPC and EDQUOT read as
// if a disk were full.
#ifndef VTPU_TRANSPORT_REFUSAL_H
#define VTPU_TRANSPORT_REFUSAL_H

#include "transport/transport.h"

#define REFUSAL_TEXT 256

// Why a call on the chip has just failed with the negative `error`: the limit that refused it, or
// else what strerror() says. The result may point into `text`.
const char *refusal_explain(struct transport *transport, uint32_t chip, int error,
                            char text[REFUSAL_TEXT]);

// Why open() of a chip's node has failed with the positive `error`.
const char *refusal_explain_open(int error);

#endif
