/* SPDX-License-Identifier: MIT */
/* Turns the settings into the options by which a client joins a job's other hosts. */
#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <vtpu/settings.h>

#include "support/folder_store.h"
#include "support/settings.h"
#include "support/status.h"

/* The options and all that they point to, so that one free() releases them. */
struct block {
    vtpu_hosts_options options;
    char secret[VTPU_SECRET_SIZE];
    char address[SETTING_NAME_SIZE];
    struct folder_store store;
};

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

/* Connecting a datagram socket sends nothing, and has the kernel choose the route's source. */
static bool find_source(const struct addrinfo *target, char out_address[SETTING_NAME_SIZE])
{
    struct sockaddr_storage own;
    socklen_t size = sizeof(own);
    int fd = socket(target->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool is_found = fd >= 0 && connect(fd, target->ai_addr, target->ai_addrlen) == 0 &&
                    getsockname(fd, (struct sockaddr *)&own, &size) == 0 &&
                    getnameinfo((struct sockaddr *)&own, size, out_address, SETTING_NAME_SIZE, NULL,
                                0, NI_NUMERICHOST) == 0;

    if (fd >= 0)
        close(fd);
    return is_found;
}

/* The address by which this machine reaches the coordinator. It stays "" if that is on loopback. */
static vtpu_status *find_address(const char *coordinator, char address[SETTING_NAME_SIZE])
{
    struct addrinfo *targets;
    int error =
        getaddrinfo(coordinator, "1", &(struct addrinfo){.ai_socktype = SOCK_DGRAM}, &targets);
    bool is_found = false;

    for (const struct addrinfo *each = error ? NULL : targets; each && !is_found;
         each = each->ai_next)
        is_found = is_loopback(each->ai_addr) || find_source(each, address);
    if (!error)
        freeaddrinfo(targets);
    if (is_found)
        return NULL;
    return status_new(VTPU_UNAVAILABLE, "cannot reach the coordinator, %s: %s", coordinator,
                      error ? gai_strerror(error) : "this machine has no route to it");
}

static vtpu_status *settle_place(const struct setting_value *settings, vtpu_hosts_options *options)
{
    const struct setting_value *hosts = &settings[SETTING_HOSTS];
    const struct setting_value *index = &settings[SETTING_HOST_INDEX];

    if (!options->count) {
        if (hosts->number > 1 && !index->is_set)
            return status_new(VTPU_INVALID_ARGUMENT,
                              "VTPU_HOSTS is set and VTPU_HOST_INDEX is not: start the hosts with "
                              "vtpu exec");
        options->count = hosts->is_set ? (uint32_t)hosts->number : 1;
        options->index = (uint32_t)index->number;
    } else if (hosts->is_set && index->is_set &&
               (hosts->number != options->count || index->number != options->index)) {
        return status_new(VTPU_INVALID_ARGUMENT,
                          "this process was started as host %u of %u, and calls itself %u of %u",
                          (uint32_t)index->number, (uint32_t)hosts->number, options->index,
                          options->count);
    }
    if (options->index >= options->count)
        return status_new(VTPU_INVALID_ARGUMENT,
                          "there is no host %u among %u; they are numbered from 0", options->index,
                          options->count);
    return NULL;
}

static vtpu_status *fill(const struct setting_value *settings, struct block *block)
{
    vtpu_hosts_options *options = &block->options;
    const char *folder = settings[SETTING_STORE].text;

    RETURN_IF_FAILED(vtpu_settings_read_secret(block->secret));
    if (!*block->secret)
        return status_new(VTPU_FAILED_PRECONDITION,
                          "the %u hosts need a secret. On one machine, start them with 'vtpu exec "
                          "--hosts %u'. Otherwise give each the same VTPU_SECRET or "
                          "VTPU_SECRET_FILE, and the whole pod's --chips or --tpu",
                          options->count, options->count);
    options->secret = block->secret;
    options->secret_size = strlen(block->secret);

    memcpy(block->address, settings[SETTING_ADDRESS].name, sizeof(block->address));
    if (!*block->address && settings[SETTING_COORDINATOR].is_set)
        RETURN_IF_FAILED(find_address(settings[SETTING_COORDINATOR].name, block->address));
    options->address = *block->address ? block->address : NULL;

    if (!folder)
        return NULL;
    if (snprintf(block->store.folder, PATH_MAX, "%s", folder) >= PATH_MAX)
        return status_new(VTPU_INVALID_ARGUMENT, "VTPU_STORE is too long for a folder's name");
    block->store.host = options->index;
    options->put = folder_store_put;
    options->get = folder_store_get;
    options->context = &block->store;
    return folder_store_claim(&block->store);
}

vtpu_status *vtpu_settings_read_hosts(uint32_t index, uint32_t count,
                                      vtpu_hosts_options **out_options)
{
    vtpu_hosts_options options = {sizeof(options), index, count};
    struct setting_value settings[SETTING_TOTAL];

    if (!out_options)
        return status_new(VTPU_INVALID_ARGUMENT, "vtpu_settings_read_hosts: out_options is NULL");
    *out_options = NULL;
    RETURN_IF_FAILED(settings_read(settings));
    RETURN_IF_FAILED(settle_place(settings, &options));
    if (options.count == 1)
        return NULL;

    struct block *block = calloc(1, sizeof(*block));

    if (!block)
        return status_out_of_memory();
    block->options = options;

    vtpu_status *status = fill(settings, block);

    if (status)
        free(block);
    else
        *out_options = &block->options;
    return status;
}
