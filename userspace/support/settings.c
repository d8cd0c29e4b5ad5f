/* SPDX-License-Identifier: MIT */
#include "support/settings.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <vtpu/client.h>
#include <vtpu/compiler.h>
#include <vtpu/settings.h>

#include "support/spelling.h"
#include "support/status.h"

#define PREFIX "VTPU_"
#define BLANKS " \t\r\n"

const struct setting_row setting_rows[SETTING_TOTAL] = {
#define SETTING(name, ...) {PREFIX #name, __VA_ARGS__},
#include "support/settings.def"
#undef SETTING
};

/* ---- One parser for each kind of value ---- */

/* The place of `word` among `words`, from 1, or 0. */
static uint64_t place_of(const char *word, const char *const words[SETTING_MOST_CHOICES])
{
    for (size_t i = 0; i < SETTING_MOST_CHOICES && words[i]; i++)
        if (strcasecmp(word, words[i]) == 0)
            return i + 1;
    return 0;
}

static bool parse_switch(const char *word, uint64_t *out_on)
{
    static const char *const on[SETTING_MOST_CHOICES] = {"1", "true", "yes", "on", "t", "y"};
    static const char *const off[SETTING_MOST_CHOICES] = {"0", "false", "no", "off", "f", "n"};

    *out_on = place_of(word, on) != 0;
    return *out_on || place_of(word, off);
}

/* Gives what follows the digits, or NULL if there are none. The number saturates. */
static const char *parse_digits(const char *word, uint64_t *out_number)
{
    char *end;

    *out_number = strtoull(word, &end, 10);
    return isdigit((unsigned char)*word) ? end : NULL;
}

static bool parse_number(const char *word, uint64_t least, uint64_t most, uint64_t *out_number)
{
    const char *rest = parse_digits(word, out_number);

    return rest && !*rest && *out_number >= least && *out_number <= most;
}

bool settings_parse_size(const char *text, uint64_t *out_size)
{
    static const char prefixes[] = "KMGT";
    const char *unit = parse_digits(text, out_size);

    if (!unit)
        return false;

    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    const char *rest = prefix ? unit + 1 : unit;

    if (prefix &&
        __builtin_mul_overflow(*out_size, UINT64_C(1024) << 10 * (prefix - prefixes), out_size))
        *out_size = UINT64_MAX;
    return !*rest || strcasecmp(rest, "B") == 0 || (prefix && strcasecmp(rest, "iB") == 0);
}

/* Files of variables leave blanks and carriage returns around a value. */
static bool find_word(const char *text, char *word, size_t size)
{
    const char *start = text + strspn(text, BLANKS);
    size_t length = strcspn(start, BLANKS);

    if (length >= size || start[length + strspn(start + length, BLANKS)])
        return false;
    *(char *)mempcpy(word, start, length) = '\0';
    return true;
}

static vtpu_status *parse_slice(const char *subject, const char *text, struct setting_value *value)
{
    char word[SETTING_TEXT_SIZE];
    vtpu_status *status =
        vtpu_slice_parse(find_word(text, word, sizeof(word)) ? word : text, &value->slice);

    value->is_set = !status;
    return status ? status_prefix(status, "%s", subject) : NULL;
}

static bool is_ipv6(const char *name)
{
    return inet_pton(AF_INET6, name, &(struct in6_addr){0}) == 1;
}

/* NAME, NAME:PORT, an IPv6 address, or one in brackets with or without a port. */
static bool parse_address(const char *word, uint16_t usual_port, struct setting_value *value)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
    bool has_brackets = *word == '[', is_bare = is_ipv6(word);
    const char *name = word + has_brackets;
    size_t length = has_brackets || is_bare ? strcspn(name, "]") : strspn(name, letters);
    const char *rest = name + length;

    if (!length || length >= sizeof(value->name))
        return false;
    *(char *)mempcpy(value->name, name, length) = '\0';
    if (has_brackets && (*rest++ != ']' || !is_ipv6(value->name)))
        return false;
    value->number = usual_port;
    return !*rest ||
           (usual_port && *rest == ':' && parse_number(rest + 1, 1, UINT16_MAX, &value->number));
}

/*
 * Gives the text's length without a byte-order mark and the blanks around it, or 0 if no secret may
 * be that long.
 */
static size_t find_secret(const char *text, const char **out_start)
{
    static const char mark[] = "\xef\xbb\xbf";

    text += strncmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;

    const char *start = *out_start = text + strspn(text, BLANKS);
    size_t length = strlen(start);

    while (length && strchr(BLANKS, start[length - 1]))
        length--;
    return length >= SETTINGS_SHORTEST_SECRET && length < VTPU_SECRET_SIZE ? length : 0;
}

static bool parse(const struct setting_row *row, const char *text, struct setting_value *value)
{
    char word[2 * SETTING_NAME_SIZE];

    value->text = text;
    if (row->kind == KIND_PATH)
        return *text != '\0';
    if (row->kind == KIND_SECRET)
        return find_secret(text, &(const char *){0}) != 0;
    if (!find_word(text, word, sizeof(word)))
        return false;
    switch (row->kind) {
    case KIND_SWITCH:
        return parse_switch(word, &value->number);
    case KIND_COUNT:
    case KIND_INDEX:
        return parse_number(word, row->kind == KIND_COUNT, row->most, &value->number);
    case KIND_ADDRESS:
        return parse_address(word, row->port, value);
    case KIND_SIZE:
        return settings_parse_size(word, &value->number) && value->number &&
               value->number % ((uint64_t)row->unit_mib << 20) == 0;
    default:
        value->number = place_of(word, row->choices);
        value->text = value->number ? row->choices[value->number - 1] : NULL;
        return value->number != 0;
    }
}

static void list_choices(const struct setting_row *row, char text[SETTING_TEXT_SIZE])
{
    size_t count = 0;

    while (count < SETTING_MOST_CHOICES && row->choices[count])
        count++;
    *text = '\0';
    for (size_t i = 0; i < count; i++) {
        const char *joint = i + 1 < count ? ", " : " or ";
        size_t length = strlen(text);

        snprintf(text + length, SETTING_TEXT_SIZE - length, "%s%s", i ? joint : "",
                 row->choices[i]);
    }
}

const char *setting_expects(enum setting_id id, char text[SETTING_TEXT_SIZE])
{
    const struct setting_row *row = &setting_rows[id];

    switch (row->kind) {
    case KIND_SWITCH:
        snprintf(text, SETTING_TEXT_SIZE, "1, true, yes or on; or 0, false, no or off");
        break;
    case KIND_COUNT:
    case KIND_INDEX:
        snprintf(text, SETTING_TEXT_SIZE, "a number from %d to %" PRIu64, row->kind == KIND_COUNT,
                 row->most);
        break;
    case KIND_ADDRESS:
        snprintf(text, SETTING_TEXT_SIZE,
                 row->port ? "a name or an IP address, and :PORT if that is not %u"
                           : "a name or an IP address",
                 row->port);
        break;
    case KIND_SECRET:
        snprintf(text, SETTING_TEXT_SIZE, "%d to %d characters that nobody can guess",
                 SETTINGS_SHORTEST_SECRET, VTPU_SECRET_SIZE - 1);
        break;
    case KIND_SIZE:
        snprintf(text, SETTING_TEXT_SIZE, "a size such as 512M or 4G, and a multiple of %u MiB",
                 row->unit_mib);
        break;
    case KIND_CHOICE:
        list_choices(row, text);
        break;
    case KIND_SLICE:
        snprintf(text, SETTING_TEXT_SIZE, "a name such as v4-8, v5e-4, v5p-16 or v6e-8");
        break;
    case KIND_PATH:
        snprintf(text, SETTING_TEXT_SIZE, "the name of a %s",
                 id == SETTING_STORE ? "folder" : "file");
    }
    return text;
}

vtpu_status *setting_parse(enum setting_id id, const char *subject, const char *text,
                           struct setting_value *out_value)
{
    char expected[SETTING_TEXT_SIZE];

    *out_value = (struct setting_value){.is_set = true};
    if (setting_rows[id].kind == KIND_SLICE)
        return parse_slice(subject, text, out_value);
    if (parse(&setting_rows[id], text, out_value))
        return NULL;
    *out_value = (struct setting_value){0};
    if (setting_rows[id].kind == KIND_SECRET)
        return status_new(VTPU_INVALID_ARGUMENT, "%s is too short or too long; expected %s",
                          subject, setting_expects(id, expected));
    return status_new(VTPU_INVALID_ARGUMENT, "%s is '%s'; expected %s", subject, text,
                      setting_expects(id, expected));
}

/* ---- Variables ---- */

vtpu_status *setting_read(enum setting_id id, struct setting_value *out_value)
{
    const struct setting_row *row = &setting_rows[id];
    const char *text = secure_getenv(row->variable);

    if (text && text[strspn(text, BLANKS)])
        return setting_parse(id, row->variable, text, out_value);
    *out_value = (struct setting_value){0};
    if (row->fallback)
        parse(row, row->fallback, out_value);
    return NULL;
}

vtpu_status *settings_read(struct setting_value out_values[SETTING_TOTAL])
{
    for (enum setting_id id = 0; id < SETTING_TOTAL; id++)
        RETURN_IF_FAILED(setting_read(id, &out_values[id]));
    return NULL;
}

static vtpu_status *read_secret_file(const char *path, char *text, size_t size)
{
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(text, 1, size - 1, file) : 0;
    int error = !file || ferror(file) ? errno : 0;

    if (file)
        fclose(file);
    text[length] = '\0';
    if (error)
        return status_new(VTPU_INVALID_ARGUMENT, "cannot read the secret's file %s: %s", path,
                          strerror(error));
    if (strlen(text) < length)
        return status_new(VTPU_INVALID_ARGUMENT, "the secret in %s has a zero byte; expected text",
                          path);
    return setting_parse(SETTING_SECRET, "the secret in VTPU_SECRET_FILE", text,
                         &(struct setting_value){0});
}

vtpu_status *vtpu_settings_read_secret(char out_secret[VTPU_SECRET_SIZE])
{
    struct setting_value secret, file;
    char from_file[2 * VTPU_SECRET_SIZE] = "";
    const char *start;

    if (!out_secret)
        return status_new(VTPU_INVALID_ARGUMENT, "vtpu_settings_read_secret: out_secret is NULL");
    *out_secret = '\0';
    RETURN_IF_FAILED(setting_read(SETTING_SECRET, &secret));
    RETURN_IF_FAILED(setting_read(SETTING_SECRET_FILE, &file));
    if (secret.is_set && file.is_set)
        return status_new(VTPU_INVALID_ARGUMENT,
                          "VTPU_SECRET and VTPU_SECRET_FILE are both set; keep one");
    if (file.is_set)
        RETURN_IF_FAILED(read_secret_file(file.text, from_file, sizeof(from_file)));

    size_t length = find_secret(secret.is_set ? secret.text : from_file, &start);

    /* A secret of several lines is the same whichever way they end. */
    for (size_t i = 0; i < length; i++)
        if (start[i] != '\r' || start[i + 1] != '\n')
            *out_secret++ = start[i];
    *out_secret = '\0';
    return NULL;
}

vtpu_status *settings_add_compile_flags(uint64_t *flags)
{
    for (enum setting_id id = 0; id < SETTING_TOTAL; id++) {
        struct setting_value value;

        if (!setting_rows[id].compile_flag)
            continue;
        RETURN_IF_FAILED(setting_read(id, &value));
        if (value.number)
            *flags |= setting_rows[id].compile_flag;
    }
    return NULL;
}

/* The setting that a variable's name, which is no setting's, most looks like; or NULL. */
static const char *likely_meant(const char *name)
{
    const char *meant = NULL;
    int nearest = SPELLING_UNLIKE;

    for (enum setting_id id = 0; id < SETTING_TOTAL; id++) {
        const char *variable = setting_rows[id].variable;
        int distance = spelling_distance(name + strlen(PREFIX), variable + strlen(PREFIX));

        if (strcmp(name, variable) == 0)
            return NULL;
        if (distance < nearest) {
            nearest = distance;
            meant = variable;
        }
    }
    return meant;
}

void settings_find_misspelt(void (*warn)(void *context, const char *message), void *context)
{
    for (char **entry = environ; entry && *entry; entry++) {
        char name[SPELLING_LONGEST + 1] = "", message[2 * SETTING_TEXT_SIZE];
        size_t length = strcspn(*entry, "=");

        if (strncasecmp(*entry, PREFIX, strlen(PREFIX)) != 0 || length >= sizeof(name))
            continue;

        const char *meant = likely_meant(memcpy(name, *entry, length));

        if (!meant)
            continue;
        snprintf(message, sizeof(message), "%s is not a setting, and has no effect; is %s meant?",
                 name, meant);
        warn(context, message);
    }
}

/* ---- Compiler options ---- */

static const char *option_name(enum setting_id id, char name[SETTING_TEXT_SIZE])
{
    snprintf(name, SETTING_TEXT_SIZE, "%s", setting_rows[id].variable);
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return name;
}

vtpu_status *settings_apply_compiler_option(const char *name, const char *text, uint64_t *flags)
{
    char option[SETTING_TEXT_SIZE], known[SETTING_TOTAL * SETTING_TEXT_SIZE] = "", *end = known;

    for (enum setting_id id = 0; id < SETTING_TOTAL; id++) {
        uint64_t flag = setting_rows[id].compile_flag;
        struct setting_value value;

        if (!flag)
            continue;
        if (strcmp(name, option_name(id, option)) == 0) {
            RETURN_IF_FAILED(setting_parse(id, name, text, &value));
            *flags = value.number ? *flags | flag : *flags & ~flag;
            return NULL;
        }
        end = stpcpy(stpcpy(end, end == known ? "" : ", "), option);
    }
    return status_new(VTPU_INVALID_ARGUMENT, "No such compile option: '%s'; vtpu has %s", name,
                      known);
}
