// SPDX-License-Identifier: MIT
// Fuzzes what one host sends another: the runtime's messages, the channel's frames, and a
// stranger's greeting. The input is steps that host 0 suffers. Afterwards the two hosts must be
// able to initialise, and then get the right sum.
#include "../chip/memory_wire.h"
#include "../hosts/store.h"
#include "hosts/channel.h"
#include "runtime/execution/messages.h"
#include "runtime/lifecycle/together.h"

#include <vtpu/vtpu.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int __wrap_raise(int signal);
vtpu_status *__wrap_wires_connect(struct hosts *hosts, struct vtpu_wire *out_wires[2]);

enum step {
    STEP_LAUNCH,       // of host 0's own
    STEP_ANNOUNCEMENT, // of that same launch, with up to two bytes changed
    STEP_MESSAGE,      // a kind, a number, and the rest of such a message
    STEP_BYTES,        // as a message
    STEP_FRAMES,
    STEP_GREETING,
    STEP_COUNT,
};

static const char SUM[] =
    "module attributes {mhlo.num_replicas = 2 : i32} {\n"
    "func.func @main(%x: tensor<f32>) -> tensor<f32> {\n"
    "%r = \"stablehlo.all_reduce\"(%x) ({\n"
    "^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
    "  %c = stablehlo.add %a, %b : tensor<f32>\n"
    "  stablehlo.return %c : tensor<f32>\n"
    "}) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<f32>) -> tensor<f32>\n"
    "return %r : tensor<f32>\n}}\n";

static struct store *store;
static vtpu_executable *executable;
static vtpu_client *clients[2];
static bool is_taking_steps;

// A message may ask the host to kill or stop itself.
int __wrap_raise(int signal)
{
    return 0;
}

// Real wires take a hundred times as long to connect, and fuzz-jobs covers what they carry.
vtpu_status *__wrap_wires_connect(struct hosts *hosts, struct vtpu_wire *out_wires[2])
{
    struct vtpu_wire *ends[2] = {0}, *all[2][2];
    const uint32_t host = hosts_index(hosts);
    if (!host)
        memory_wire_create(ends);
    RETURN_IF_FAILED(hosts_gather(hosts, "wires", ends, sizeof ends, all));
    out_wires[!host] = all[0][host];
    return NULL;
}

static void must(vtpu_status *status)
{
    if (!status)
        return;
    fprintf(stderr, "%s\n", vtpu_status_message(status));
    abort();
}

static void on_both(void *(*run)(void *client))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, &clients[1]))
        abort();
    run(&clients[0]);
    pthread_join(thread, NULL);
}

// Host 1 launches nothing during the steps, so host 0 must not wait when it is far ahead.
static bool is_interrupted(void *context)
{
    return is_taking_steps;
}

static void *create(void *slot)
{
    const vtpu_hosts_options hosts = store_options(store, (vtpu_client **)slot - clients, 2);
    must(vtpu_client_create(VTPU_OPTIONS(client, .backend = VTPU_BACKEND_SIM, .chips = 2,
                                         .hosts = &hosts, .is_interrupted = is_interrupted),
                            slot));
    return NULL;
}

// Gives the result, or NULL if the launch is refused.
static vtpu_buffer *launch(vtpu_client *client)
{
    const uint32_t chip = vtpu_client_host_index(client);
    const float value = chip ? 2 : 1;
    vtpu_buffer *input = NULL, *result = NULL;
    vtpu_program *program;
    must(vtpu_program_load(client, executable, &program));
    vtpu_status_free(vtpu_buffer_upload(client, &(vtpu_shape){.type = VTPU_F32}, &value,
                                        sizeof value, VTPU_OPTIONS(upload, .chip = chip), &input));
    vtpu_status_free(vtpu_program_launch(program, NULL, &input, 1, &result, 1, NULL));
    vtpu_buffer_release(input);
    vtpu_program_release(program);
    return result;
}

static void *start_again_and_sum(void *slot)
{
    vtpu_client *client = *(vtpu_client **)slot;
    float sum = 0;
    must(vtpu_client_initialize(client));

    vtpu_buffer *result = launch(client);
    must(vtpu_buffer_download(result, &sum, sizeof sum));
    if (sum != 3)
        abort();
    vtpu_buffer_release(result);
    return NULL;
}

static void announce(uint64_t number, const uint8_t *bytes, size_t size)
{
    const vtpu_executable_info *info = vtpu_executable_describe(executable);
    struct message message = {
        MESSAGE_LAUNCH, number,
        .launch.identity = {info->fingerprint, info->fingerprint, .count = 2, .chips = {0, 1}}};
    const size_t length = offsetof(struct message, launch.mailboxes[2]);
    for (size_t i = 0; i + 1 < size && i < 4; i += 2)
        ((uint8_t *)&message)[bytes[i] % length] ^= bytes[i + 1];
    together_receive(clients[0], 1, &message, length);
}

// It goes at each size that such a message might have. The host refuses the wrong ones.
static void tell(uint64_t kind, uint64_t number, const uint8_t *rest, size_t size)
{
    struct message message = {kind, number};
    const size_t head = offsetof(struct message, launch);
    // Each byte gives a word, and nearly always one small enough to be in range.
    for (size_t i = 0; i < size; i++) {
        const uint32_t word = rest[i] < 128 ? rest[i] % 8 : rest[i] < 240 ? 0 : 0U - rest[i] % 16;
        memcpy((char *)&message + head + i * sizeof word, &word, sizeof word);
    }
    for (size_t length = head; length <= head + UINT8_MAX + 1; length++)
        if (together_receive(clients[0], 1, &message, length))
            break;
}

static void take_step(enum step step, const uint8_t *bytes, size_t size, uint64_t *announced)
{
    struct hosts *sender = clients[1]->transport->hosts;
    int fd;

    switch (step) {
    case STEP_LAUNCH:
        vtpu_buffer_release(launch(clients[0]));
        break;
    case STEP_ANNOUNCEMENT:
        announce(++*announced, bytes, size);
        break;
    case STEP_MESSAGE:
        if (size >= 2)
            tell(bytes[0] % (MESSAGE_PARCEL + 2), bytes[1] % 4, bytes + 2, size - 2);
        break;
    case STEP_BYTES:
        together_receive(clients[0], 1, bytes, size);
        break;
    case STEP_FRAMES:
        pthread_mutex_lock(&sender->lock);
        send(sender->peers[0].out, bytes, size, MSG_NOSIGNAL);
        pthread_mutex_unlock(&sender->lock);
        break;
    default:
        if ((fd = socket_connect(sender, &sender->peers[0])) < 0)
            abort();
        send(fd, bytes, size, MSG_NOSIGNAL);
        close(fd);
    }
}

static void start(void)
{
    vtpu_module *module;
    store = store_create();
    must(vtpu_module_parse(SUM, strlen(SUM), "sum", &module));
    must(vtpu_compile(module, NULL, &executable));
    vtpu_module_release(module);
    on_both(create);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t announced = 0;
    if (!store)
        start();

    is_taking_steps = true;
    // Each step is its kind, the count of its bytes, and those.
    for (size_t at = 0; at + 2 <= size;) {
        // Starting again is slow, so an input has many steps, most of them short.
        const size_t wanted = data[at + 1] < 240 ? data[at + 1] % 16 : data[at + 1];
        const size_t count = wanted < size - at - 2 ? wanted : size - at - 2;
        take_step((enum step)(data[at] % STEP_COUNT), data + at + 2, count, &announced);
        at += 2 + count;
    }
    is_taking_steps = false;

    // Host 0 has read all that it will once it has lost host 1. A step may have cut it off.
    must(vtpu_client_inject_fault(clients[1], 1, "cut-host", 0));
    for (int host = 0; host < 2; host++) {
        vtpu_status *loss;
        while (!(loss = vtpu_client_host_status(clients[host], !host)))
            usleep(50);
        vtpu_status_free(loss);
        must(vtpu_client_inject_fault(clients[host], host, "mend-host", 0));
    }
    on_both(start_again_and_sum);
    return 0;
}
