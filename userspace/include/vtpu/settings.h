/* SPDX-License-Identifier: MIT */
/* What the user has set, for a program that stands between users and the library. */
#ifndef VTPU_SETTINGS_H
#define VTPU_SETTINGS_H

#include <vtpu/client.h>
#include <vtpu/compiler.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each field is zero if its variable is not set. */
typedef struct vtpu_settings {
    size_t size;
    enum vtpu_backend backend;             /* VTPU_BACKEND */
    uint32_t chips;                        /* VTPU_CHIPS */
    enum vtpu_cancel_policy cancel_policy; /* VTPU_CANCEL_POLICY */
    /* Of enum vtpu_compile_flag, such as VTPU_BF16_MATMUL's. vtpu_compile() reads no variable. */
    uint64_t compile_flags;
    vtpu_slice slice;       /* VTPU_TPU */
    uint64_t hbm_size;      /* VTPU_HBM */
    uint64_t grace_seconds; /* VTPU_GRACE, or else its default */
} vtpu_settings;

/* Reads the environment. Fails if any variable of docs/settings.md has a bad value. */
VTPU_API vtpu_status *vtpu_settings_read(vtpu_settings *settings);

/*
 * Gives what a client needs to join the job that `vtpu exec --hosts` started, for the caller to
 * free(); or NULL if this process is the only host. A caller that knows its own place gives it, and
 * any other gives a `count` of 0. Unless VTPU_STORE is set, `put` and `get` are left to the caller.
 */
VTPU_API vtpu_status *vtpu_settings_read_hosts(uint32_t index, uint32_t count,
                                               vtpu_hosts_options **out_options);

#define VTPU_SECRET_SIZE 1025

/* Gives the job's secret, from VTPU_SECRET or VTPU_SECRET_FILE; or "" if neither is set. */
VTPU_API vtpu_status *vtpu_settings_read_secret(char out_secret[VTPU_SECRET_SIZE]);

/*
 * Applies a compiler option that came as text, such as "vtpu_bf16_matmul" and "true". An unknown
 * name or a bad value is refused, and changes nothing.
 */
VTPU_API vtpu_status *vtpu_compile_options_set(vtpu_compile_options *options, const char *name,
                                               const char *value);

#ifdef __cplusplus
}
#endif

#endif
