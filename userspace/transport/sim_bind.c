// SPDX-License-Identifier: MIT
// The sim's address spaces. A chip reads page tables only during TLB_LOAD, so one set of tables is
// filled in anew for every load. It has the upper levels that lead to one gibibyte, and that
// gibibyte's 512 tables of pages.
#include "transport/sim.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

struct binding {
    uint64_t address;
    uint64_t size;
    uint64_t offset; // in the buffer
    bool writable;
    struct sim_buffer *buffer;
};

// Orders bindings by address. Two that overlap compare as equal, so a search finds an overlap.
static int compare_ranges(const void *a, const void *b)
{
    const struct binding *left = a;
    const struct binding *right = b;
    if (left->address + left->size <= right->address)
        return -1;
    return right->address + right->size <= left->address;
}

static uint64_t *table(const struct sim *sim, uint64_t number)
{
    return sim->page_tables + number * VTPU_HW_PT_ENTRIES;
}

// Loads a range, which lies within one gibibyte, into the chip's TLB. `entry` maps its first page.
static int load_range(struct sim_member *member, uint64_t address, uint64_t size, uint64_t entry)
{
    const struct sim *sim = member->sim;
    table(sim, 0)[VTPU_HW_PT_INDEX(address, 3)] = (uintptr_t)table(sim, 1) | VTPU_HW_PTE_VALID;
    table(sim, 1)[VTPU_HW_PT_INDEX(address, 2)] = (uintptr_t)table(sim, 2) | VTPU_HW_PTE_VALID;

    uint64_t *pages = table(sim, 2);
    for (uint64_t at = address; at < address + size; at += VTPU_HW_PAGE_SIZE) {
        if (at == address || VTPU_HW_PT_INDEX(at, 0) == 0) {
            pages += VTPU_HW_PT_ENTRIES;
            table(sim, 2)[VTPU_HW_PT_INDEX(at, 1)] = (uintptr_t)pages | VTPU_HW_PTE_VALID;
        }
        pages[VTPU_HW_PT_INDEX(at, 0)] = entry + (at - address);
    }

    const struct vtpu_hw_command load = {
        .opcode = VTPU_HW_CMD_TLB_LOAD,
        .id = SIM_CONTEXT,
        .range = {address, size},
    };
    return sim_chip_command(member, &load);
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static int load(const struct binding *binding)
{
    const struct sim_buffer *buffer = binding->buffer;
    uint64_t flags = VTPU_HW_PTE_VALID | (binding->writable ? VTPU_HW_PTE_WRITABLE : 0) |
                     (buffer->flags & DRM_VTPU_BO_HOST ? VTPU_HW_PTE_HOST : 0);
    const struct sim_extent *extent = buffer->extents;
    uint64_t offset = binding->offset; // from the start of `extent`

    for (uint64_t address = binding->address, end = address + binding->size; address < end;) {
        while (offset >= extent->size)
            offset -= extent++->size;
        uint64_t room = VTPU_HW_MAX_RANGE - address % VTPU_HW_MAX_RANGE;
        uint64_t size = least(least(end - address, room), extent->size - offset);
        int error = load_range(buffer->member, address, size, (extent->start + offset) | flags);
        if (error)
            return error;
        address += size;
        offset += size;
    }
    return 0;
}

static void load_node(const void *node, VISIT visit, void *closure)
{
    int *error = closure;
    if (!*error && (visit == postorder || visit == leaf))
        *error = load(*(struct binding *const *)node);
}

int sim_bindings_restore(struct sim_member *member)
{
    int error = 0;
    twalk_r(member->bindings, load_node, &error);
    return error;
}

static void free_binding(void *binding)
{
    sim_buffer_put(((struct binding *)binding)->buffer);
    free(binding);
}

void sim_bindings_forget(struct sim_member *member)
{
    tdestroy(member->bindings, free_binding);
    member->bindings = NULL;
    member->binding_count = 0;
}

// A binding that overlaps the range, or NULL.
static struct binding *find_binding(struct sim_member *member, uint64_t address, uint64_t size)
{
    const struct binding key = {.address = address, .size = size};
    struct binding **node = tfind(&key, &member->bindings, compare_ranges);
    return node ? *node : NULL;
}

static void remove_bindings(struct sim_member *member, uint64_t address, uint64_t size)
{
    const struct vtpu_hw_command invalidate = {
        .opcode = VTPU_HW_CMD_TLB_INVALIDATE,
        .id = SIM_CONTEXT,
        .range = {address, size},
    };
    sim_chip_command(member, &invalidate);
    for (struct binding *binding; (binding = find_binding(member, address, size));) {
        tdelete(binding, &member->bindings, compare_ranges);
        member->binding_count--;
        free_binding(binding);
    }
}

static bool is_range(uint64_t address, uint64_t size)
{
    return size && (address | size) % VTPU_HW_PAGE_SIZE == 0 && address >= SIM_VA_START &&
           address < SIM_VA_END && size <= SIM_VA_END - address;
}

uint32_t sim_max_bindings(const struct sim *sim)
{
    return (uint32_t)least(SIM_BASE_BINDINGS + sim->hbm_size / VTPU_HW_PAGE_SIZE, UINT32_MAX);
}

static int add_binding(struct transport *transport, const struct transport_memory *memory,
                       struct binding wanted)
{
    SIM_LOCKED(sim, transport);
    struct sim_buffer *buffer = wanted.buffer = sim_buffer_find(sim, memory);
    if (!buffer)
        return -ENOENT;
    struct sim_member *member = buffer->member;
    if (buffer->context != member->context)
        return -ENODEV;
    if (!is_range(wanted.address, wanted.size) || wanted.offset % VTPU_HW_PAGE_SIZE ||
        wanted.offset > memory->size || wanted.size > memory->size - wanted.offset)
        return -EINVAL;
    if (buffer->flags & DRM_VTPU_BO_READ_ONLY && wanted.writable)
        return -EACCES;
    if (member->binding_count == sim_max_bindings(sim))
        return -EDQUOT;

    struct binding *binding = malloc(sizeof *binding);
    if (!binding)
        return -ENOMEM;
    *binding = wanted;
    struct binding **node = tsearch(binding, &member->bindings, compare_ranges);
    if (!node || *node != binding) {
        free(binding);
        return node ? -EEXIST : -ENOMEM;
    }
    buffer->users++;
    member->binding_count++;

    int error = load(binding);
    if (error)
        remove_bindings(member, wanted.address, wanted.size);
    return error;
}

int sim_bind(struct transport *transport, const struct transport_memory *memory, uint64_t address,
             uint32_t flags)
{
    if (flags & ~DRM_VTPU_BIND_READ_ONLY)
        return -EINVAL;
    return add_binding(transport, memory, (struct binding){address, memory->size, 0, !flags});
}

int sim_bind_part(struct transport *transport, const struct transport_memory *memory,
                  uint64_t offset, uint64_t size, uint64_t address)
{
    return add_binding(transport, memory, (struct binding){address, size, offset, true});
}

int sim_unbind_range(struct transport *transport, uint32_t chip, uint32_t context, uint64_t address,
                     uint64_t size)
{
    SIM_LOCKED(sim, transport);
    struct sim_member *member = &sim->members[chip];
    if (context != member->context)
        return 0;
    if (!is_range(address, size))
        return -EINVAL;
    if (!find_binding(member, address, size))
        return -ENOENT;

    const struct binding *first = find_binding(member, address, 1);
    const struct binding *last = find_binding(member, address + size - 1, 1);
    if ((first && first->address < address) ||
        (last && last->address + last->size > address + size))
        return -EINVAL;
    remove_bindings(member, address, size);
    return 0;
}

int sim_unbind(struct transport *transport, const struct transport_memory *memory, uint64_t address)
{
    return sim_unbind_range(transport, memory->chip, memory->context, address, memory->size);
}
