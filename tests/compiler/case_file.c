/* SPDX-License-Identifier: MIT */
#include "case_file.h"

/* Ends the text at the marker, and returns what follows it; or NULL. */
static char *split(char *text, const char *marker)
{
    char *at = strstr(text, marker);

    if (!at)
        return NULL;
    *at = '\0';
    return at + strlen(marker);
}

static bool parse_case(char *text, struct text_case *c)
{
    static const char passes[] = "// passes: ";
    char *input = split(text, "\n");
    char *ending = input ? split(input, "// ---- ") : NULL;

    if (!ending)
        return false;
    c->name = text;
    c->passes = "";
    if (strncmp(input, passes, strlen(passes)) == 0) {
        c->passes = input + strlen(passes);
        input = split(input, "\n");
    }
    c->input = input;
    c->output = split(ending, "\n");
    c->fails = strcmp(ending, "gives") != 0;
    if (c->fails)
        c->output = split(ending, "fails: ");
    return c->output;
}

size_t read_cases(const char *path, void (*run)(void **state), struct CMUnitTest tests[MAX_CASES])
{
    static struct text_case cases[MAX_CASES];
    static char *contents;
    FILE *file = fopen(path, "r");
    size_t count = 0;

    if (!file || getdelim(&contents, &(size_t){0}, '\0', file) < 0) {
        perror(path);
        return 0;
    }
    fclose(file);
    for (char *next = split(contents, "\n// ==== "); next; count++) {
        char *text = next;

        next = split(text, "\n// ==== ");
        if (count == MAX_CASES || !parse_case(text, &cases[count])) {
            fprintf(stderr, "%s: cannot take the case %s\n", path, text);
            return 0;
        }
        tests[count] = (struct CMUnitTest){text, run, .initial_state = &cases[count]};
    }
    return count;
}

void check_case(struct text_case *c, void (*transform)(void *c))
{
    vtpu_status *status = arena_try(&c->arena, transform, c);

    if (!c->fails) {
        expect_ok(status);
        if (strcmp(c->printed, c->output) != 0) {
            printf("It gives:\n%s", c->printed);
            fail();
        }
    } else if (!status || !strstr(vtpu_status_message(status), c->output)) {
        fail_msg("expected \"%s\", got \"%s\"", c->output, vtpu_status_message(status));
    }
    vtpu_status_free(status);
}
