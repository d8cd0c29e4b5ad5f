// SPDX-License-Identifier: MIT
#include "cli/coredump_report.h"

#include "cli/messages.h"
#include "program/disassemble.h"
#include "program/steps.h"
#include "support/json.h"

#include <vtpu/isa.h>

#include <inttypes.h>
#include <string.h>

enum {
    SHOWN_INSTRUCTIONS = 4
};

struct report {
    struct arena arena;
    const struct coredump *dump;
    const struct program *program; // or NULL
    struct json json;
};

// What a core's code and registers say.
struct decoded {
    size_t count;
    struct {
        size_t offset; // from pc
        const char *text;
    } instructions[SHOWN_INSTRUCTIONS];
    bool is_cut; // The first is longer than what the dump holds of it.
    bool uses[VTPU_ISA_REGISTERS];

    size_t matches; // places in the program that have this code
    size_t offset;  // of the last of them
    int64_t step;   // that holds it, or -1
};

// ---- Decoding ----

static size_t instruction_size(const struct coredump_core *core, size_t offset)
{
    uint32_t header;
    memcpy(&header, core->code + offset, sizeof(header));
    return sizeof(header) * (1 + VTPU_ISA_OPERANDS(header));
}

static void find_registers(const struct coredump_core *core, size_t size, struct decoded *d)
{
    for (size_t at = sizeof(uint32_t); at + sizeof(uint32_t) <= size; at += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, core->code + at, sizeof(word));
        if (VTPU_ISA_IS_REG(word) && VTPU_ISA_REG_NUMBER(word) < VTPU_ISA_REGISTERS)
            d->uses[VTPU_ISA_REG_NUMBER(word)] = true;
    }
}

// It stops at what is not an instruction: the dump runs on past the program's end.
static void decode_instructions(struct report *r, const struct coredump_core *core,
                                struct decoded *d)
{
    struct text listing = {&r->arena};
    size_t size = core->code_size / sizeof(uint32_t) * sizeof(uint32_t), offset = 0;
    if (!size)
        return;
    disassemble_at(&listing, core->code, size, core->pc);
    for (char *rest = listing.data; offset < size && d->count < SHOWN_INSTRUCTIONS;) {
        const char *text = strchr(strsep(&rest, "\n"), ' ') + 2;
        bool is_instruction = *text != '.';
        if (is_instruction && !d->count)
            find_registers(core, instruction_size(core, 0), d);
        if (is_instruction || !d->count) {
            d->instructions[d->count].offset = offset;
            d->instructions[d->count++].text = text;
        }
        if (!is_instruction) {
            d->is_cut = !offset && instruction_size(core, 0) > size;
            return;
        }
        offset += instruction_size(core, offset);
    }
}

// A dump does not say where a program was loaded, so this looks for its code.
static void locate(const struct program *program, const struct coredump_core *core,
                   struct decoded *d)
{
    size_t size = program->code_words * sizeof(uint32_t);
    for (size_t at = 0; at < size && core->code_size >= sizeof(uint32_t);
         at += sizeof(uint32_t) * (1 + VTPU_ISA_OPERANDS(program->code[at / sizeof(uint32_t)]))) {
        size_t compared = size - at < core->code_size ? size - at : core->code_size;
        if (memcmp((const char *)program->code + at, core->code, compared) == 0) {
            d->matches++;
            d->offset = at;
        }
    }
    for (size_t i = 0; d->matches == 1 && i < program->steps.count; i++)
        if (program->steps.at[i].start <= d->offset && d->offset < program->steps.at[i].end)
            d->step = (int64_t)i;
}

static void decode(struct report *r, const struct coredump_core *core, struct decoded *d)
{
    *d = (struct decoded){.step = -1};
    decode_instructions(r, core, d);
    if (r->program)
        locate(r->program, core, d);
}

static const char *reason_meaning(const char *reason)
{
    static const char *const MEANINGS[][2] = {
        {"fault", "a job faulted"},
        {"heartbeat", "its heartbeat stopped, and it was reset"},
        {"wedged", "a core hung, and the chip was reset"},
        {"unresponsive", "it did not answer a command, and was reset"},
        {"requested", "somebody asked for a reset"},
        {"pci-error", "PCI Express reported an error"},
        {"power-lost", "it lost its state while the system was suspended"},
    };
    for (size_t i = 0; i < sizeof(MEANINGS) / sizeof(*MEANINGS); i++)
        if (strcmp(reason, MEANINGS[i][0]) == 0)
            return MEANINGS[i][1];
    return reason;
}

// ---- For people ----

static void print_registers(const struct coredump_core *core, const struct decoded *d)
{
    bool any = false;
    for (size_t i = 0; i < VTPU_ISA_REGISTERS; i++) {
        if (!d->uses[i])
            continue;
        printf("%sr%zu", any ? ", " : "  where ", i);
        if (i < core->register_count)
            printf(" = %#" PRIx64, core->registers[i]);
        else
            fputs(" is not in the dump", stdout);
        any = true;
    }
    if (any)
        putchar('\n');
}

static void print_place(struct report *r, const struct decoded *d)
{
    const struct program_steps *steps = &r->program->steps;
    if (d->matches != 1) {
        printf("  The program has this code in %zu places.\n", d->matches);
        return;
    }
    printf("  at offset %06zx of the program", d->offset);
    if (d->step >= 0) {
        const struct vtpu_saved_op *op = step_main_op(steps, (size_t)d->step);
        printf(", in step %" PRId64 " (", d->step);
        print_text(step_name(&r->arena, steps, (size_t)d->step));
        putchar(')');
        if (op->line)
            printf(", line %" PRIu32, op->line);
        if (op->source_line)
            print_text(arena_printf(&r->arena, ", from %s:%" PRIu32, steps->texts + op->source_file,
                                    op->source_line));
    }
    putchar('\n');
}

static void print_job(struct report *r, const struct coredump_core *core)
{
    struct decoded d;
    decode(r, core, &d);
    printf("  job %" PRIu64 " of queue %" PRIu64 ", in context %" PRIu64 "\n", core->job,
           core->queue, core->context);
    if (!d.count)
        printf("  => %#" PRIx64 "  no code is mapped there\n", core->pc);
    for (size_t i = 0; i < d.count; i++)
        printf("  %s %#" PRIx64 "  %s\n", i ? "  " : "=>", core->pc + d.instructions[i].offset,
               d.instructions[i].text);
    if (d.is_cut)
        printf("  That header needs %zu bytes, and the dump holds %zu.\n",
               instruction_size(core, 0), core->code_size);
    print_registers(core, &d);
    if (r->program && d.count)
        print_place(r, &d);
}

static void print_report(void *context)
{
    struct report *r = context;
    const struct coredump *dump = r->dump;
    const struct coredump_core *fault = &dump->last_fault;
    print_text(arena_printf(&r->arena, "chip %" PRIu64 " (%s): %s", dump->chip, dump->device,
                            reason_meaning(dump->reason)));
    printf("\nresets %" PRIu64, dump->resets);
    if (!dump->is_readable) {
        puts("; the chip's state could not be read");
        return;
    }
    printf(", heartbeat %" PRIu64 ", %s%s%s\n", dump->beat,
           dump->status & VTPU_HW_STATUS_READY ? "ready" : "not ready",
           dump->status & VTPU_HW_STATUS_CORE_HUNG ? ", a core has hung" : "",
           dump->status & VTPU_HW_STATUS_RING_ERROR ? ", the command ring is broken" : "");
    if (fault->job) {
        printf("\n%s: %s (address %#" PRIx64 ")\n",
               strcmp(dump->reason, "fault") == 0 ? "the fault" : "an earlier fault",
               fault_meaning(fault->fault), fault->fault_address);
        print_job(r, fault);
    }
    for (size_t i = 0; i < dump->core_count; i++) {
        const struct coredump_core *core = &dump->cores[i];
        printf("\ncore %zu: ", i);
        print_text(core->state);
        bool faulted = core->job && core->job == fault->job && core->queue == fault->queue &&
                       core->context == fault->context && core->pc == fault->pc;
        bool is_idle = strcmp(core->state, "idle") == 0;
        puts(!core->job || !is_idle ? "" : faulted ? " since that fault" : " since");
        if (core->job && !(is_idle && faulted))
            print_job(r, core);
    }
}

// ---- For scripts ----

// As text, since many readers of JSON round a number of 64 bits.
static void write_hex(struct report *r, const char *key, uint64_t value)
{
    json_string(&r->json, key, arena_printf(&r->arena, "0x%" PRIx64, value));
}

static void write_place(struct report *r, const struct decoded *d)
{
    struct json *json = &r->json;
    if (d->matches != 1) {
        json_null(json, "place");
        return;
    }
    json_open(json, "place", '{');
    json_unsigned(json, "offset", d->offset);
    if (d->step >= 0) {
        const struct program_steps *steps = &r->program->steps;
        const struct vtpu_saved_op *op = step_main_op(steps, (size_t)d->step);
        json_signed(json, "step", d->step);
        json_string(json, "name", step_name(&r->arena, steps, (size_t)d->step));
        if (op->line)
            json_unsigned(json, "line", op->line);
        if (op->source_line) {
            json_string(json, "source_file", steps->texts + op->source_file);
            json_unsigned(json, "source_line", op->source_line);
        }
    }
    json_close(json, '}');
}

static void write_job(struct report *r, const struct coredump_core *core)
{
    struct json *json = &r->json;
    struct decoded d;
    if (!core->job) {
        json_null(json, "job");
        return;
    }
    decode(r, core, &d);
    json_open(json, "job", '{');
    json_unsigned(json, "number", core->job);
    json_unsigned(json, "queue", core->queue);
    json_unsigned(json, "context", core->context);
    write_hex(r, "pc", core->pc);
    json_open(json, "instructions", '[');
    for (size_t i = 0; i < d.count; i++)
        json_string(json, NULL, d.instructions[i].text);
    json_close(json, ']');
    json_open(json, "registers", '[');
    for (size_t i = 0; i < core->register_count; i++)
        write_hex(r, NULL, core->registers[i]);
    json_close(json, ']');
    write_place(r, &d);
    json_close(json, '}');
}

static void write_fault(struct report *r, const struct coredump_core *fault)
{
    if (!fault->job) {
        json_null(&r->json, "fault");
        return;
    }
    json_open(&r->json, "fault", '{');
    json_unsigned(&r->json, "kind", fault->fault);
    json_string(&r->json, "meaning", fault_meaning(fault->fault));
    write_hex(r, "address", fault->fault_address);
    write_job(r, fault);
    json_close(&r->json, '}');
}

static void write_report(void *context)
{
    struct report *r = context;
    const struct coredump *dump = r->dump;
    struct json *json = &r->json;
    json_open(json, NULL, '{');
    json_unsigned(json, "chip", dump->chip);
    json_string(json, "pci_address", dump->device);
    json_string(json, "reason", dump->reason);
    json_unsigned(json, "resets", dump->resets);
    json_bool(json, "readable", dump->is_readable);
    json_unsigned(json, "status", dump->status);
    json_unsigned(json, "heartbeat", dump->beat);
    write_fault(r, &dump->last_fault);
    json_open(json, "cores", '[');
    for (size_t i = 0; i < dump->core_count; i++) {
        json_open(json, NULL, '{');
        json_string(json, "state", dump->cores[i].state);
        write_job(r, &dump->cores[i]);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
    putchar('\n');
}

bool coredump_report(const struct coredump *dump, const vtpu_executable *executable, bool as_json)
{
    struct report r = {.dump = dump, .json = {stdout}};
    r.program = executable ? &executable->contents.program : NULL;
    vtpu_status *status = arena_try(&r.arena, as_json ? write_report : print_report, &r);
    arena_release(&r.arena);
    return succeeded(status);
}
