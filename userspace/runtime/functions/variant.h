/* SPDX-License-Identifier: MIT */
/* A function's cache: finding a variant, compiling one, and saying why that was needed. */
#ifndef VTPU_RUNTIME_FUNCTIONS_VARIANT_H
#define VTPU_RUNTIME_FUNCTIONS_VARIANT_H

#include "runtime/functions/functions.h"

/* The variant with this key, which may still be compiling; or NULL. */
struct variant *variant_find(vtpu_function *function, const struct argument_key *key);
bool variant_has_key(const vtpu_function *function, const struct variant *variant,
                     const struct argument_key *key);
/*
 * Compiles a new variant, with the lock dropped, and gives a reference to it. Other calls with the
 * same key find it meanwhile, and wait until it is no longer `compiling`.
 */
VTPU_MUST_CHECK vtpu_status *variant_compile(vtpu_function *function,
                                             const struct argument_key *key,
                                             const struct argument_binding *bindings,
                                             struct variant **out_variant);
void variant_unref(struct variant *variant); /* `variant` may be NULL. */

#endif
