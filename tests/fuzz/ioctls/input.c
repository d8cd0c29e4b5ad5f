// SPDX-License-Identifier: MIT
// Invents, mutates, saves and loads inputs.
#include "input.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "actions.h"
#include "client.h"

#define BELOW(limit) ((unsigned)(random_next(random) % (limit)))
#define LATEST_FAILURE 64

uint64_t random_next(uint64_t *state)
{
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (*state ^ *state >> 32) * 0xd6e8feb86659fd93ULL >> 16;
}

// Most calls allocate only a few times.
static uint8_t some_failure(uint64_t *random)
{
    return 1 + BELOW(BELOW(4) ? 8 : LATEST_FAILURE);
}

static struct step invent_step(unsigned lane, unsigned file, uint64_t *random)
{
    struct step step = {.lane = lane, .file = file, .action = action_draw(random_next(random))};
    step.choices = random_next(random);
    step.spoils = BELOW(4) ? 0 : random_next(random);
    step.failure = BELOW(16) ? 0 : some_failure(random);
    return step;
}

// Few lanes and files make steps build on each other, and many make them race.
void input_invent(struct input *input, uint64_t *random)
{
    unsigned lanes = 1 + BELOW(LANES), files = 1 + BELOW(FILES);
    input->count = 1 + BELOW(MOST_STEPS);
    for (unsigned i = 0; i < input->count; i++) {
        unsigned lane = BELOW(lanes);
        input->steps[i] = invent_step(lane, BELOW(files), random);
    }
}

// Steps that are pushed beyond MOST_STEPS are dropped.
static void insert(struct input *input, unsigned at, const struct step *steps, unsigned count)
{
    if (count > MOST_STEPS - at)
        count = MOST_STEPS - at;
    input->count = input->count + count < MOST_STEPS ? input->count + count : MOST_STEPS;
    memmove(input->steps + at + count, input->steps + at,
            (input->count - at - count) * sizeof *steps);
    memcpy(input->steps + at, steps, count * sizeof *steps);
}

static void mutate_once(struct input *input, const struct input *donor, uint64_t *random)
{
    unsigned at = BELOW(input->count), from = BELOW(donor->count);
    struct step *step = &input->steps[at], other = *step;

    switch (BELOW(12)) {
    case 0:
        step->choices = random_next(random);
        break;
    case 1:
    case 2:
        step->spoils = random_next(random);
        break;
    case 3:
    case 4:
        // The step is tried in vain first, so that those which follow still find what it makes.
        other.failure = some_failure(random);
        insert(input, at, &other, 1);
        break;
    case 5:
        // The worker's other thread does the same.
        other.lane ^= 1;
        insert(input, at, &other, 1);
        break;
    case 6:
        insert(input, at, donor->steps + from, 1 + BELOW(donor->count - from) / 4);
        break;
    case 7:
    case 8:
        from = at + 1 + BELOW(input->count - at) / 4;
        if (from - at < input->count) {
            memmove(step, input->steps + from, (input->count - from) * sizeof *step);
            input->count -= from - at;
        }
        break;
    default:
        other = invent_step(BELOW(4) ? step->lane : BELOW(LANES), step->file, random);
        insert(input, at, &other, 1);
    }
}

void input_mutate(struct input *input, const struct input *donor, uint64_t *random)
{
    for (unsigned left = 2U << BELOW(5); left; left--)
        mutate_once(input, donor, random);
}

void input_save(const struct input *input, const char *path)
{
    static char buffer[MOST_STEPS * 128]; // so that the host gets one write
    FILE *file = fopen(path, "w");
    REQUIRE(file && setvbuf(file, buffer, _IOFBF, sizeof buffer) == 0);
    for (const struct step *step = input->steps; step < input->steps + input->count; step++)
        fprintf(file, "%s lane=%u file=%u choices=%x spoils=%x failure=%u\n",
                action_name(step->action), step->lane, step->file, step->choices, step->spoils,
                step->failure);
    REQUIRE(fclose(file) == 0);
}

static _Noreturn void refuse(const char *path, unsigned line, const char *why)
{
    printf("# %s:%u: %s\n", path, line, why);
    exit(1);
}

// Reads "NAME=NUMBER", which is the next word of the line that strtok() has begun.
static bool read_field(const char *name, int base, uint64_t limit, uint32_t *out_value)
{
    const char *key = strtok(NULL, " ="), *text = strtok(NULL, " \r\n");
    if (!key || !text || strcmp(key, name) != 0)
        return false;
    char *end;
    uint64_t value = strtoull(text, &end, base);
    *out_value = value;
    return !*end && value < limit;
}

void input_load(struct input *input, const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        refuse(path, 0, "cannot be read");

    input->count = 0;
    char text[256];
    for (unsigned line = 1; fgets(text, sizeof text, file); line++) {
        const char *name = strtok(text, " \r\n");
        if (!name)
            continue;
        int action = action_find(name);
        uint32_t lane, index, choices, spoils, failure;
        if (action < 0)
            refuse(path, line, "no such action");
        if (!read_field("lane", 10, LANES, &lane) || !read_field("file", 10, FILES, &index) ||
            !read_field("choices", 16, 1ULL << 32, &choices) ||
            !read_field("spoils", 16, 1ULL << 32, &spoils) ||
            !read_field("failure", 10, LATEST_FAILURE + 1, &failure))
            refuse(path, line, "expected lane, file, choices, spoils and failure, each in range");
        if (input->count == MOST_STEPS)
            refuse(path, line, "too many steps");
        input->steps[input->count++] = (struct step){lane, index, action, failure, choices, spoils};
    }
    fclose(file);
    if (!input->count)
        refuse(path, 0, "has no step");
}
