// SPDX-License-Identifier: MIT
#include "actions.h"

#include <string.h>

#include "client.h"

// Gives NULL beyond the last.
static const struct action *action_at(unsigned index)
{
    static const struct action *const tables[] = {driver_actions, core_actions, sharing_actions,
                                                  root_actions};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        for (const struct action *action = tables[i]; action->name; action++) {
            if (index-- == 0)
                return action;
        }
    }
    return NULL;
}

unsigned action_draw(uint64_t random)
{
    static unsigned total;
    if (!total) {
        for (unsigned i = 0; action_at(i); i++)
            total += action_at(i)->weight;
    }
    REQUIRE(total > 0);

    unsigned index = 0;
    for (uint64_t ticket = random % total; ticket >= action_at(index)->weight; index++)
        ticket -= action_at(index)->weight;
    return index;
}

int action_find(const char *name)
{
    for (int i = 0; action_at(i); i++) {
        if (strcmp(action_at(i)->name, name) == 0)
            return i;
    }
    return -1;
}

const char *action_name(unsigned index)
{
    return action_at(index)->name;
}

void action_take(unsigned index, struct caller *caller)
{
    action_at(index)->take(caller);
}
