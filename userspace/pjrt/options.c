/* SPDX-License-Identifier: MIT */
/*
 * XLA's compile options. A field that would change a result, a placement or the memory used is
 * honoured or refused. The rest tune XLA's own passes, or repeat what the module or the chip says.
 */
#include "plugin.h"
#include "protobuf.h"

/* Field numbers. */
enum {
    COMPILE_ARGUMENT_LAYOUTS = 1,
    COMPILE_BUILD_OPTIONS = 3,
    COMPILE_PORTABLE = 4,
    COMPILE_MULTI_SLICE = 6,
    COMPILE_OVERRIDES = 7,
    COMPILE_PRECISION = 10,
    COMPILE_VARIANT = 11,
    BUILD_DEVICE_ORDINAL = 1,
    BUILD_RESULT_LAYOUT = 2,
    BUILD_REPLICAS = 4,
    BUILD_PARTITIONS = 5,
    BUILD_AUTO_PARTITIONING = 7,
    BUILD_ASSIGNMENT = 9,
    BUILD_ALIAS_PASSTHROUGH = 10,
    SHAPE_MEMBER = 4,
    SHAPE_LAYOUT = 5,
    LAYOUT_MINOR_TO_MAJOR = 1,
    LAYOUT_TILE = 6,
    LAYOUT_ELEMENT_BITS = 7,
    LAYOUT_MEMORY_SPACE = 8,
    LAYOUT_PHYSICAL_SHAPE = 10,
    LAYOUT_TAIL_ALIGNMENT = 16,
    LAYOUT_SPLIT = 17,
    ASSIGNMENT_REPLICAS = 1,
    ASSIGNMENT_PARTITIONS = 2,
    ASSIGNMENT_PARTITION = 3,
    PARTITION_DEVICES = 1,
};

static uint32_t saturated(uint64_t value)
{
    return value < UINT32_MAX ? (uint32_t)value : UINT32_MAX;
}

/* XLA's number for host memory, which JAX calls pinned_host. */
#define HOST_MEMORY_SPACE 5
#define DEEPEST_TUPLE 32

/* What has been read so far. A count in `options` is 0 until it is given. */
struct reading {
    struct build_options *options;
    uint64_t ordinal;
    bool has_assignment, wants_precision;
    struct message assignment;
};

static vtpu_status *refuse(const char *name)
{
    return failure(VTPU_UNIMPLEMENTED, "vtpu does not have the compile option %s", name);
}

/* What the layout asks for besides row-major order in a chip's memory, or NULL. */
static const char *layout_request(struct message layout)
{
    uint64_t count = 0, previous = 0, dimension;
    bool descends = true;

    for (struct field field; next_field(&layout, &field);) {
        while (field.number == LAYOUT_MINOR_TO_MAJOR && next_number(&field, &dimension)) {
            descends &= !count++ || dimension + 1 == previous;
            previous = dimension;
        }
        if (field.number == LAYOUT_MEMORY_SPACE && field.value)
            return field.value == HOST_MEMORY_SPACE ? "pinned_host memory" : "another memory space";
        if (field.number == LAYOUT_TILE)
            return "a layout with tiles";
        if ((field.number == LAYOUT_ELEMENT_BITS && field.value) ||
            (field.number == LAYOUT_TAIL_ALIGNMENT && field.value > 1) ||
            field.number == LAYOUT_PHYSICAL_SHAPE || field.number == LAYOUT_SPLIT)
            return "a packed, padded or split layout";
    }
    return descends && !previous ? NULL : "a layout that is not row-major";
}

static vtpu_status *check_layouts(struct message shape, const char *name, int depth)
{
    vtpu_status *status = NULL;

    if (depth > DEEPEST_TUPLE)
        return failure(VTPU_UNIMPLEMENTED, "the compile option %s has tuples over %d deep", name,
                       DEEPEST_TUPLE);
    for (struct field field; !status && next_field(&shape, &field);) {
        const char *request = field.number == SHAPE_LAYOUT ? layout_request(field.bytes) : NULL;

        if (request)
            return failure(VTPU_UNIMPLEMENTED,
                           "the compile option %s asks for %s, which is not supported", name,
                           request);
        if (field.number == SHAPE_MEMBER)
            status = check_layouts(field.bytes, name, depth + 1);
    }
    return status;
}

static vtpu_status *read_build_options(struct message build, struct reading *reading)
{
    vtpu_status *status = NULL;

    for (struct field field; !status && next_field(&build, &field);) {
        switch (field.number) {
        case BUILD_DEVICE_ORDINAL:
            reading->ordinal = (int64_t)field.value > 0 ? field.value : 0;
            break;
        case BUILD_RESULT_LAYOUT:
            status = check_layouts(field.bytes, "result_layout", 0);
            break;
        case BUILD_REPLICAS:
            reading->options->replicas = saturated(field.value);
            break;
        case BUILD_PARTITIONS:
            reading->options->partitions = saturated(field.value);
            break;
        case BUILD_AUTO_PARTITIONING:
            status = field.value ? refuse("use_auto_spmd_partitioning") : NULL;
            break;
        case BUILD_ALIAS_PASSTHROUGH:
            status = field.value ? refuse("alias_passthrough_params") : NULL;
            break;
        case BUILD_ASSIGNMENT:
            reading->has_assignment = true;
            reading->assignment = field.bytes;
            break;
        default:
            break;
        }
    }
    return status;
}

static vtpu_status *read_field(const struct field *field, struct reading *reading)
{
    switch (field->number) {
    case COMPILE_ARGUMENT_LAYOUTS:
        return check_layouts(field->bytes, "argument_layouts", 0);
    case COMPILE_BUILD_OPTIONS:
        return read_build_options(field->bytes, reading);
    case COMPILE_PORTABLE:
        reading->options->is_portable = field->value;
        return NULL;
    case COMPILE_MULTI_SLICE:
        return field->value ? refuse("multi_slice_config") : NULL;
    case COMPILE_OVERRIDES:
        return override_apply(&field->bytes, &reading->options->compile_flags);
    case COMPILE_PRECISION:
        reading->wants_precision = field->value;
        return NULL;
    case COMPILE_VARIANT:
        return field->value ? refuse("compiler_variant") : NULL;
    default:
        return NULL;
    }
}

/* The build options and the assignment both have the counts. Says whether they agree. */
static bool settle_count(uint32_t *count, uint64_t assigned)
{
    bool agrees = !*count || *count == assigned;

    *count = saturated(assigned);
    return agrees;
}

/* It lists each partition's replicas, which is the order of processes. */
static vtpu_status *read_assignment(struct message assignment, struct build_options *options)
{
    uint64_t count = 0, partitions = 0, id;
    bool fits = true;

    for (struct field field, devices; next_field(&assignment, &field);) {
        if (field.number == ASSIGNMENT_REPLICAS)
            fits &= settle_count(&options->replicas, field.value);
        if (field.number == ASSIGNMENT_PARTITIONS)
            fits &= settle_count(&options->partitions, field.value);
        if (field.number != ASSIGNMENT_PARTITION)
            continue;
        while (next_field(&field.bytes, &devices))
            for (; devices.number == PARTITION_DEVICES && next_number(&devices, &id); count++)
                if (count < VTPU_MAX_CHIPS)
                    options->chips[count] = saturated(id);
        fits &= count == ++partitions * options->replicas;
    }
    if (!fits || !count || partitions != options->partitions)
        return failure(
            VTPU_INVALID_ARGUMENT,
            "the device assignment does not have a device for each of num_replicas times "
            "num_partitions");
    return NULL;
}

static vtpu_status *assign_chips(const struct reading *reading)
{
    struct build_options *options = reading->options;
    vtpu_status *status =
        reading->has_assignment ? read_assignment(reading->assignment, options) : NULL;

    if (status)
        return status;
    options->replicas += !options->replicas;
    options->partitions += !options->partitions;

    uint64_t count = (uint64_t)options->replicas * options->partitions;

    if (count > VTPU_MAX_CHIPS)
        return failure(VTPU_INVALID_ARGUMENT,
                       "%u replicas of %u partitions are over the limit of %d chips",
                       options->replicas, options->partitions, VTPU_MAX_CHIPS);
    if (options->is_portable && (reading->has_assignment || count > 1))
        return failure(VTPU_INVALID_ARGUMENT,
                       "a portable executable is for one device, and has no device assignment");
    for (uint32_t i = 0; !reading->has_assignment && i < count; i++)
        options->chips[i] = count == 1 ? saturated(reading->ordinal) : i;
    return NULL;
}

vtpu_status *options_read(const char *bytes, size_t size, struct build_options *options)
{
    bool is_corrupt = false;
    struct message all = {(const uint8_t *)bytes, (const uint8_t *)bytes + size, &is_corrupt};
    struct reading reading = {options};
    vtpu_status *status = NULL;

    *options = (struct build_options){.compile_flags = options->compile_flags};
    for (struct field field; !status && next_field(&all, &field);)
        status = read_field(&field, &reading);
    if (!status)
        status = assign_chips(&reading);
    /* Only products of the default precision round, and this option raises them all. */
    if (reading.wants_precision)
        options->compile_flags &= ~(uint64_t)VTPU_COMPILE_BF16_MATMUL;
    if (!is_corrupt)
        return status;
    vtpu_status_free(status);
    return failure(VTPU_INVALID_ARGUMENT, "the compile options are corrupt");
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
