/* SPDX-License-Identifier: MIT */
/* The few fields of XLA's compile options that the plugin reads and writes. */
#include "plugin.h"
#include "protobuf.h"

/* Field numbers. */
enum {
    COMPILE_BUILD_OPTIONS = 3,
    COMPILE_OVERRIDES = 7,
    BUILD_DEVICE_ORDINAL = 1,
    BUILD_REPLICAS = 4,
    BUILD_PARTITIONS = 5,
    BUILD_ASSIGNMENT = 9,
    ASSIGNMENT_REPLICAS = 1,
    ASSIGNMENT_PARTITIONS = 2,
    ASSIGNMENT_PARTITION = 3,
    PARTITION_DEVICES = 1,
};

static uint32_t saturated(uint64_t value)
{
    return value < UINT32_MAX ? (uint32_t)value : UINT32_MAX;
}

/* It lists each partition's replicas, which is the order of processes. */
static void read_assignment(struct message assignment, struct build_options *options)
{
    struct field partition, devices;
    size_t count = 0;

    while (next_field(&assignment, &partition))
        while (partition.number == ASSIGNMENT_PARTITION && next_field(&partition.bytes, &devices))
            while (devices.bytes.at < devices.bytes.end && count < VTPU_MAX_CHIPS)
                options->chips[count++] = saturated(take_number(&devices.bytes));
}

static void read_build_options(struct message build, struct build_options *options)
{
    for (struct field field; next_field(&build, &field);) {
        if (field.number == BUILD_DEVICE_ORDINAL && (int64_t)field.value >= 0)
            options->chips[0] = saturated(field.value);
        else if (field.number == BUILD_REPLICAS && field.value)
            options->replicas = saturated(field.value);
        else if (field.number == BUILD_PARTITIONS && field.value)
            options->partitions = saturated(field.value);
        else if (field.number == BUILD_ASSIGNMENT)
            read_assignment(field.bytes, options);
    }
}

vtpu_status *options_read(const char *bytes, size_t size, struct build_options *options)
{
    bool is_corrupt = false;
    struct message all = {(const uint8_t *)bytes, (const uint8_t *)bytes + size, &is_corrupt};

    options->replicas = options->partitions = 1;
    for (uint32_t i = 0; i < VTPU_MAX_CHIPS; i++)
        options->chips[i] = i;
    for (struct field field; next_field(&all, &field);) {
        vtpu_status *status = NULL;

        if (field.number == COMPILE_BUILD_OPTIONS)
            read_build_options(field.bytes, options);
        else if (field.number == COMPILE_OVERRIDES)
            status = override_apply(&field.bytes, &options->compile_flags);
        if (status)
            return status;
    }
    if (is_corrupt)
        return failure(VTPU_INVALID_ARGUMENT, "the compile options are corrupt");
    if ((uint64_t)options->replicas * options->partitions > VTPU_MAX_CHIPS)
        return failure(VTPU_INVALID_ARGUMENT,
                       "%u replicas of %u partitions are over the limit of %d chips",
                       options->replicas, options->partitions, VTPU_MAX_CHIPS);
    return NULL;
}

size_t options_write_assignment(const struct build_options *options, char bytes[ASSIGNMENT_SIZE])
{
    const uint32_t *chip = options->chips;
    struct writer w = {bytes, ASSIGNMENT_SIZE};

    put_number(&w, ASSIGNMENT_REPLICAS, options->replicas);
    put_number(&w, ASSIGNMENT_PARTITIONS, options->partitions);
    for (uint32_t i = 0; i < options->partitions; i++) {
        size_t partition = begin_nested(&w, ASSIGNMENT_PARTITION);

        for (uint32_t replica = 0; replica < options->replicas; replica++)
            put_number(&w, PARTITION_DEVICES, *chip++);
        end_nested(&w, partition);
    }
    return w.size;
}
