// SPDX-License-Identifier: MIT
// DTensor's mesh strings: parsing, checking and printing them. docs/pods.md has the grammar.
#include "mesh/mesh.h"

#include "support/status.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPMD_FLAG "use_xla_spmd"

// The fields of the long form, in order.
enum {
    FIELD_NAME,
    FIELD_DIMENSIONS,
    FIELD_GLOBAL_IDS,
    FIELD_LOCAL_IDS,
    FIELD_LOCAL_DEVICES,
    FIELD_GLOBAL_DEVICES,
    MAX_FIELDS = FIELD_GLOBAL_DEVICES + 2, // The last may be SPMD_FLAG.
};

struct parser {
    const char *given;
    vtpu_mesh *mesh;
    vtpu_status *status;
    FILE *printed; // becomes the mesh's text
    uint32_t *global_ids;
    uint32_t *local_ids;
};

__attribute__((format(printf, 2, 3))) static bool refuse(struct parser *parser, const char *format,
                                                         ...)
{
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);
    parser->status = status_new(VTPU_INVALID_ARGUMENT, "bad mesh '%.120s%s': %s", parser->given,
                                strlen(parser->given) > 120 ? "..." : "", reason);
    return false;
}

static bool out_of_memory(struct parser *parser)
{
    parser->status = status_out_of_memory();
    return false;
}

static size_t count_items(const char *list)
{
    size_t count = *list != '\0';
    for (; *list; list++)
        count += *list == ',';
    return count;
}

static bool parse_number(const char *text, uint32_t *out)
{
    char *end;
    errno = 0;
    unsigned long long value = strtoull(text, &end, 10);
    *out = (uint32_t)value;
    return isdigit((unsigned char)*text) && !*end && !errno && value <= INT32_MAX;
}

static bool is_name(const char *text)
{
    const char *end = text;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    return end != text && !*end;
}

static bool parse_dimension(struct parser *parser, char *item)
{
    vtpu_mesh *mesh = parser->mesh;
    const char *name = strsep(&item, "=");
    uint32_t size;
    if (!item || !is_name(name))
        return refuse(parser, "expected a dimension as NAME=SIZE, and found '%s'", name);
    if (layout_word_is_reserved(name))
        return refuse(parser, "'%s' has a meaning in layouts, and cannot name a dimension", name);
    if (!parse_number(item, &size) || size == 0)
        return refuse(parser, "dimension %s has size '%s'; expected a positive number", name, item);
    for (size_t d = 0; d < mesh->rank; d++)
        if (strcmp(mesh->dimensions[d].name, name) == 0)
            return refuse(parser, "it has two dimensions named %s", name);
    if (mesh->rank == VTPU_MESH_MAX_RANK)
        return refuse(parser, "it has over %d dimensions, which is the limit", VTPU_MESH_MAX_RANK);
    if (size > VTPU_MESH_MAX_SIZE / mesh->size)
        return refuse(parser, "it has over %d devices, which is the limit", VTPU_MESH_MAX_SIZE);
    fprintf(parser->printed, "%c%s=%" PRIu32, mesh->rank ? ',' : '|', name, size);
    mesh->dimensions[mesh->rank++] = (struct mesh_dimension){name, size};
    mesh->size *= size;
    return true;
}

static size_t find_id(const uint32_t *ids, size_t count, uint32_t id)
{
    size_t index = 0;
    while (index < count && ids[index] != id)
        index++;
    return index;
}

static bool parse_ids(struct parser *parser, char *list, size_t count, const char *kind,
                      uint32_t **out_ids)
{
    uint32_t *ids = *out_ids = calloc(count + 1, sizeof(*ids));
    if (!ids)
        return out_of_memory(parser);
    fputc('|', parser->printed);
    for (size_t i = 0; i < count; i++) {
        const char *item = strsep(&list, ",");
        if (!parse_number(item, &ids[i]))
            return refuse(parser, "%s id '%s' is not a number from 0 up", kind, item);
        if (find_id(ids, i, ids[i]) < i)
            return refuse(parser, "%s id %" PRIu32 " is there twice", kind, ids[i]);
        fprintf(parser->printed, "%s%" PRIu32, i ? "," : "", ids[i]);
    }
    return true;
}

// Takes "/KEY:VALUE" from the front of a device's name, and gives the value.
static char *take_part(char **rest, const char *key)
{
    size_t length = strlen(key);
    if (!*rest || strncmp(*rest, key, length) != 0 || (*rest)[length] != ':')
        return NULL;
    return strsep(rest, "/") + length + 1;
}

static bool split_device(char *name, const char **out_type, uint32_t *out_number)
{
    char *rest = *name == '/' ? name + 1 : NULL;
    const char *job = take_part(&rest, "job");
    const char *replica = take_part(&rest, "replica");
    const char *task = take_part(&rest, "task");
    char *device = take_part(&rest, "device");
    uint32_t unused;
    if (!job || !*job || (replica && !parse_number(replica, &unused)) || !task ||
        !parse_number(task, &unused) || !device || rest)
        return false;
    *out_type = strsep(&device, ":");
    return device && is_name(*out_type) && parse_number(device, out_number);
}

static bool parse_device(struct parser *parser, char *name, uint32_t *out_number)
{
    vtpu_mesh *mesh = parser->mesh;
    const char *whole = parser->given + (name - mesh->words);
    int length = (int)strlen(name);
    const char *type;
    fputs(name, parser->printed);
    if (!split_device(name, &type, out_number))
        return refuse(parser, "device '%.*s' is not of the form /job:J/task:T/device:TYPE:N",
                      length, whole);
    if (*mesh->device_type && strcmp(type, mesh->device_type) != 0)
        return refuse(parser, "it mixes %s and %s devices", mesh->device_type, type);
    mesh->device_type = type;
    return true;
}

static bool parse_local_devices(struct parser *parser, char *list, size_t count)
{
    vtpu_mesh *mesh = parser->mesh;
    if (count_items(list) != count)
        return refuse(parser, "it has %zu local ids and %zu local devices", count,
                      count_items(list));
    fputc('|', parser->printed);
    for (size_t i = 0; i < count; i++) {
        size_t position = find_id(parser->global_ids, mesh->size, parser->local_ids[i]);
        uint32_t chip = 0;
        if (position == mesh->size)
            return refuse(parser, "local id %" PRIu32 " is not among the global ids",
                          parser->local_ids[i]);
        fputs(i ? "," : "", parser->printed);
        if (!parse_device(parser, strsep(&list, ","), &chip))
            return false;
        if (find_id(mesh->chips, mesh->size, chip) < mesh->size)
            return refuse(parser, "local device %" PRIu32 " is there twice", chip);
        mesh->chips[position] = chip;
    }
    return true;
}

static bool parse_global_devices(struct parser *parser, char *list)
{
    size_t count = parser->mesh->size;
    if (count_items(list) != count)
        return refuse(parser, "it has %zu global ids and %zu global devices", count,
                      count_items(list));
    for (size_t i = 0; i < count; i++) {
        uint32_t unused;
        fputc(i ? ',' : '|', parser->printed);
        if (!parse_device(parser, strsep(&list, ","), &unused))
            return false;
    }
    return true;
}

static bool parse_long_form(struct parser *parser, char **fields, size_t field_count)
{
    size_t size = parser->mesh->size;
    size_t global_count = count_items(fields[FIELD_GLOBAL_IDS]);
    size_t local_count = count_items(fields[FIELD_LOCAL_IDS]);
    if (global_count != size)
        return refuse(parser, "its sizes multiply to %zu, and it has %zu global ids", size,
                      global_count);
    if (local_count > size)
        return refuse(parser, "it has %zu local ids, and only %zu global ones", local_count, size);
    return parse_ids(parser, fields[FIELD_GLOBAL_IDS], size, "global", &parser->global_ids) &&
           parse_ids(parser, fields[FIELD_LOCAL_IDS], local_count, "local", &parser->local_ids) &&
           parse_local_devices(parser, fields[FIELD_LOCAL_DEVICES], local_count) &&
           (field_count <= FIELD_GLOBAL_DEVICES ||
            parse_global_devices(parser, fields[FIELD_GLOBAL_DEVICES]));
}

static bool expand_short_form(struct parser *parser, const char *type)
{
    vtpu_mesh *mesh = parser->mesh;
    if (!is_name(type))
        return refuse(parser, "expected a type of device after '*', such as TPU");
    mesh->device_type = type;
    for (int field = FIELD_GLOBAL_IDS; field <= FIELD_LOCAL_DEVICES; field++) {
        for (size_t i = 0; i < mesh->size; i++) {
            fputc(i ? ',' : '|', parser->printed);
            if (field == FIELD_LOCAL_DEVICES)
                fprintf(parser->printed, "/job:localhost/task:0/device:%s:", type);
            fprintf(parser->printed, "%zu", i);
            mesh->chips[i] = (uint32_t)i;
        }
    }
    return true;
}

static bool allocate_chips(struct parser *parser)
{
    vtpu_mesh *mesh = parser->mesh;
    mesh->chips = calloc(mesh->size, sizeof(*mesh->chips));
    if (!mesh->chips)
        return out_of_memory(parser);
    for (size_t i = 0; i < mesh->size; i++)
        mesh->chips[i] = VTPU_MESH_REMOTE;
    return true;
}

static bool parse_fields(struct parser *parser)
{
    char *rest = parser->mesh->words;
    char *fields[MAX_FIELDS];
    size_t count = 0;
    while (rest && count < MAX_FIELDS)
        fields[count++] = strsep(&rest, "|");
    bool has_flag = count > FIELD_GLOBAL_DEVICES && strcmp(fields[count - 1], SPMD_FLAG) == 0;
    count -= has_flag;
    bool is_short = count == FIELD_GLOBAL_IDS + 1 && fields[FIELD_GLOBAL_IDS][0] == '*';
    if (rest || count == MAX_FIELDS || (count <= FIELD_LOCAL_DEVICES && !is_short))
        return refuse(parser, "expected NAME|DIMENSIONS|*TYPE, as in |x=2,y=2|*TPU, or "
                              "NAME|DIMENSIONS|GLOBAL_IDS|LOCAL_IDS|LOCAL_DEVICES");

    fputs(fields[FIELD_NAME], parser->printed);
    while (fields[FIELD_DIMENSIONS])
        if (!parse_dimension(parser, strsep(&fields[FIELD_DIMENSIONS], ",")))
            return false;
    if (!allocate_chips(parser))
        return false;
    if (is_short)
        return expand_short_form(parser, fields[FIELD_GLOBAL_IDS] + 1);
    if (!parse_long_form(parser, fields, count))
        return false;
    fputs(has_flag ? "|" SPMD_FLAG : "", parser->printed);
    return true;
}

static bool parse_mesh(struct parser *parser)
{
    vtpu_mesh *mesh = parser->mesh;
    mesh->device_type = "";
    if (strcmp(mesh->words, "empty_mesh") == 0)
        return fputs(mesh->words, parser->printed), true;
    mesh->size = 1;
    if (mesh->words[0] == '/' && !strchr(mesh->words, '|'))
        return allocate_chips(parser) && parse_device(parser, mesh->words, &mesh->chips[0]);
    return parse_fields(parser);
}

vtpu_status *vtpu_mesh_parse(const char *text, vtpu_mesh **out_mesh)
{
    *out_mesh = NULL;
    vtpu_mesh *mesh = calloc(1, sizeof(*mesh));
    if (!mesh)
        return status_out_of_memory();
    size_t length;
    struct parser parser = {.given = text, .mesh = mesh};
    mesh->words = strdup(text);
    parser.printed = mesh->words ? open_memstream(&mesh->text, &length) : NULL;
    if (parser.printed) {
        bool parsed = parse_mesh(&parser);
        bool lost = ferror(parser.printed);
        if ((fclose(parser.printed) || lost || !mesh->text) && parsed)
            out_of_memory(&parser);
    } else {
        out_of_memory(&parser);
    }
    free(parser.global_ids);
    free(parser.local_ids);
    if (parser.status)
        vtpu_mesh_free(mesh);
    else
        *out_mesh = mesh;
    return parser.status;
}

void vtpu_mesh_free(vtpu_mesh *mesh)
{
    if (!mesh)
        return;
    free(mesh->text);
    free(mesh->words);
    free(mesh->chips);
    free(mesh);
}

const char *vtpu_mesh_text(const vtpu_mesh *mesh)
{
    return mesh->text;
}

const char *vtpu_mesh_device_type(const vtpu_mesh *mesh)
{
    return mesh->device_type;
}

size_t vtpu_mesh_size(const vtpu_mesh *mesh)
{
    return mesh->size;
}

size_t vtpu_mesh_rank(const vtpu_mesh *mesh)
{
    return mesh->rank;
}

const char *vtpu_mesh_dimension_name(const vtpu_mesh *mesh, size_t dimension)
{
    return dimension < mesh->rank ? mesh->dimensions[dimension].name : NULL;
}

size_t vtpu_mesh_dimension_size(const vtpu_mesh *mesh, size_t dimension)
{
    return dimension < mesh->rank ? mesh->dimensions[dimension].size : 0;
}

const uint32_t *vtpu_mesh_chips(const vtpu_mesh *mesh)
{
    return mesh->chips;
}

uint32_t mesh_coordinate(const vtpu_mesh *mesh, size_t position, size_t dimension)
{
    for (size_t d = mesh->rank - 1; d > dimension; d--)
        position /= mesh->dimensions[d].size;
    return (uint32_t)(position % mesh->dimensions[dimension].size);
}

vtpu_status *vtpu_mesh_check(const vtpu_mesh *mesh, uint32_t chip_count)
{
    if (mesh->size == 0)
        return status_new(VTPU_INVALID_ARGUMENT, "the mesh is empty");
    if (mesh->size > chip_count)
        return status_new(VTPU_INVALID_ARGUMENT, "the mesh has %zu chips, and the pod has %" PRIu32,
                          mesh->size, chip_count);
    for (size_t i = 0; i < mesh->size; i++) {
        if (mesh->chips[i] == VTPU_MESH_REMOTE)
            return status_new(VTPU_UNIMPLEMENTED,
                              "position %zu of the mesh is another host's: every id must be local",
                              i);
        if (mesh->chips[i] >= chip_count)
            return status_new(VTPU_INVALID_ARGUMENT,
                              "the mesh names chip %" PRIu32 ", and the pod's last is %" PRIu32,
                              mesh->chips[i], chip_count - 1);
    }
    if (strcmp(mesh->device_type, "TPU") != 0)
        return status_new(VTPU_INVALID_ARGUMENT, "the mesh is of %s devices; expected TPU",
                          mesh->device_type);
    return NULL;
}
