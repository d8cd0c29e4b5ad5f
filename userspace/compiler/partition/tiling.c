/* SPDX-License-Identifier: MIT */
/*
 * XLA writes a tiling as "{replicated}", or like "{devices=[2,1,2]0,1,2,3
 * last_tile_dim_replicate}": the pieces of each dimension, then the copies of each piece if there
 * are several, and the holders.
 */
#include "compiler/partition/tiling.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "program/leaves.h"

#define ARGUMENTS_NAME "mhlo.spmd_parameters_shardings"
#define RESULTS_NAME "mhlo.spmd_output_sharding"
#define REPLICATED "{replicated}"
#define DEVICES "{devices="
#define HAS_COPIES " last_tile_dim_replicate"

static void write_tiling(struct text *out, int partitions, const struct ir_tiling *tiling)
{
    int64_t copies = partitions;

    if (!tiling->holders) {
        text_printf(out, REPLICATED);
        return;
    }
    text_printf(out, DEVICES);
    for (int d = 0; d < tiling->rank; d++) {
        text_printf(out, "%c%" PRId64, d ? ',' : '[', tiling->pieces[d]);
        copies /= tiling->pieces[d];
    }
    if (copies > 1)
        text_printf(out, ",%" PRId64, copies);
    for (int i = 0; i < partitions; i++)
        text_printf(out, "%c%" PRId64, i ? ',' : ']', tiling->holders[i]);
    text_printf(out, "%s}", copies > 1 ? HAS_COPIES : "");
}

static struct ir_attr string_attr(const char *name, const struct text *text)
{
    return (struct ir_attr){.name = name, .kind = IR_KIND_STRING, .text = text->data, text->length};
}

void tilings_set(struct ir_module *module, struct ir_tilings arguments, struct ir_tilings results)
{
    struct ir_attr list = {.name = ARGUMENTS_NAME, .kind = IR_KIND_LIST};
    struct text tuple = {module->arena};

    for (int i = arguments.count - 1; i >= 0; i--) {
        struct text text = {module->arena};

        write_tiling(&text, module->partition_count, &arguments.at[i]);

        struct ir_attr item = string_attr(NULL, &text);

        item.next = list.items;
        list.items = arena_copy(module->arena, &item, sizeof(item));
    }
    text_printf(&tuple, "%s", results.count == 1 ? "" : "{");
    for (int i = 0; i < results.count; i++) {
        text_printf(&tuple, "%s", i ? ", " : "");
        write_tiling(&tuple, module->partition_count, &results.at[i]);
    }
    text_printf(&tuple, "%s", results.count == 1 ? "" : "}");
    module->attrs = ir_attrs_with(module, module->attrs, list);
    module->attrs = ir_attrs_with(module, module->attrs, string_attr(RESULTS_NAME, &tuple));
    module->argument_tilings = arguments;
    module->result_tilings = results;
}

static bool skip(const char **text, const char *word)
{
    bool is_there = strncmp(*text, word, strlen(word)) == 0;

    *text += is_there ? strlen(word) : 0;
    return is_there;
}

/* Reads `open`, and then `count` numbers of at most `most` with commas between; or gives NULL. */
static int64_t *read_numbers(struct ir_module *module, const char **text, const char *open,
                             int count, int64_t most)
{
    int64_t *numbers = IR_NEW(module, int64_t, count);

    for (int i = 0; i < count; i++) {
        char *end;

        if (!skip(text, i ? "," : open) || **text < '0' || **text > '9')
            return NULL;
        numbers[i] = strtoll(*text, &end, 10);
        *text = end;
        if (numbers[i] > most)
            return NULL;
    }
    return numbers;
}

static bool read_tiling(struct ir_module *module, const char **text, struct ir_tiling *tiling)
{
    int partitions = module->partition_count;
    int64_t copies = partitions;

    if (skip(text, REPLICATED))
        return true;
    if (!tiling->rank || !skip(text, DEVICES) ||
        !(tiling->pieces = read_numbers(module, text, "[", tiling->rank, partitions)))
        return false;
    for (int d = 0; d < tiling->rank; d++) {
        if (!tiling->pieces[d] || copies % tiling->pieces[d])
            return false;
        copies /= tiling->pieces[d];
    }
    return (copies == 1 || read_numbers(module, text, ",", 1, partitions)) &&
           (tiling->holders = read_numbers(module, text, "]", partitions, partitions - 1)) &&
           leaves_holders_are_distinct(module->arena, tiling->holders, (size_t)partitions) &&
           skip(text, copies > 1 ? HAS_COPIES "}" : "}");
}

static bool read_argument_tilings(struct ir_module *module, int count, struct ir_tiling *tilings)
{
    const struct ir_attr *list = ir_find_named(module->attrs, ARGUMENTS_NAME);

    if (!list || list->kind != IR_KIND_LIST)
        return false;

    const struct ir_attr *item = list->items;

    for (int i = 0; i < count; i++, item = item->next)
        if (!item || item->kind != IR_KIND_STRING ||
            !read_tiling(module, &(const char *){item->text}, &tilings[i]))
            return false;
    return !item;
}

static bool read_result_tilings(struct ir_module *module, int count, struct ir_tiling *tilings)
{
    const struct ir_attr *attr = ir_find_named(module->attrs, RESULTS_NAME);

    if (!attr || attr->kind != IR_KIND_STRING)
        return false;

    const char *text = attr->text;

    for (int i = 0; i < count; i++)
        if ((count > 1 && !skip(&text, i ? ", " : "{")) || !read_tiling(module, &text, &tilings[i]))
            return false;
    return strcmp(text, count > 1 ? "}" : "") == 0;
}

struct ir_tilings tilings_get(struct ir_module *module, bool of_results)
{
    const struct ir_region *body = module->main->body;
    struct ir_value *const *values = of_results ? body->last->operands : body->arguments;
    int count = of_results ? body->last->operand_count : body->argument_count;
    struct ir_tilings known = of_results ? module->result_tilings : module->argument_tilings;
    struct ir_tiling *tilings = IR_NEW(module, struct ir_tiling, count);
    bool fits = known.at && known.count == count;

    for (int i = 0; i < count; i++) {
        tilings[i].rank = values[i]->type->rank;
        fits = fits && known.at[i].rank == tilings[i].rank;
    }
    if (fits)
        return known;
    fits = of_results ? read_result_tilings(module, count, tilings)
                      : read_argument_tilings(module, count, tilings);
    return fits ? (struct ir_tilings){count, tilings} : (struct ir_tilings){0};
}
