/* SPDX-License-Identifier: MIT */
#include "trace/events.h"

#include <inttypes.h>
#include <string.h>

/*
 * Writes `before`, and then `value` with so many decimals. printf() would be too slow: slices come
 * by the million, and an emulated guest would spend most of its time there.
 */
static char *put_number(char *at, const char *before, uint64_t value, int decimals)
{
    char digits[24];
    int count = 0;

    for (; value || count <= decimals; value /= 10)
        digits[count++] = (char)('0' + value % 10);
    for (at = stpcpy(at, before); count--;) {
        *at++ = digits[count];
        if (count && count == decimals)
            *at++ = '.';
    }
    return at;
}

static struct json start_event(FILE *out, char phase, struct trace_track track, int64_t time,
                               int64_t duration)
{
    char line[160];
    char *at = stpcpy(line, ",\n{\"ph\": \"");

    *at++ = phase;
    at = put_number(at, "\", \"pid\": ", track.pid, 0);
    at = put_number(at, ", \"tid\": ", track.tid, 0);
    if (phase != 'M')
        at = put_number(at, ", \"ts\": ", time > 0 ? (uint64_t)time : 0, 3);
    if (phase == 'X')
        at = put_number(at, ", \"dur\": ", duration > 0 ? (uint64_t)duration : 0, 3);
    fwrite(line, 1, (size_t)(at - line), out);
    return (struct json){out, true};
}

struct json trace_event_slice(FILE *out, struct trace_track track, int64_t start, int64_t end)
{
    return start_event(out, 'X', track, start, end - start);
}

static struct json trace_event_instant(FILE *out, struct trace_track track, int64_t time)
{
    return start_event(out, 'i', track, time, 0);
}

void trace_event_name(FILE *out, struct trace_track track, const char *name)
{
    struct json event = start_event(out, 'M', track, 0, 0);

    json_string(&event, "name", track.tid ? "thread_name" : "process_name");
    json_open(&event, "args", '{');
    json_string(&event, "name", name);
    json_close(&event, '}');
    json_close(&event, '}');
}

void trace_event_flow(struct json *event, uint64_t flow, bool is_source)
{
    char id[24];

    snprintf(id, sizeof(id), "%#" PRIx64, flow);
    json_string(event, "bind_id", id);
    json_bool(event, is_source ? "flow_out" : "flow_in", true);
}

void trace_event_dropped(FILE *out, struct trace_track track, int64_t time, const char *reason)
{
    struct json event = trace_event_instant(out, track, time);

    json_string(&event, "cat", "trace");
    json_string(&event, "name", "events dropped");
    json_open(&event, "args", '{');
    json_string(&event, "reason", reason);
    json_close(&event, '}');
    json_close(&event, '}');
}
