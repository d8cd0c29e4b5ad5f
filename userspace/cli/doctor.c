// SPDX-License-Identifier: MIT
// `vtpu doctor`: checks the set-up, and says how to fix it. This file checks the host and shows
// each finding as it comes, so that a check which hangs is easy to name.
#include "cli/doctor.h"

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/usage.h"
#include "support/settings.h"
#include "transport/transport.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const char HELP[] =
    "usage: vtpu doctor [--json] [--python PROGRAM]\n"
    "\n"
    "Checks the chips and their driver, the host, the JAX plugin and the files of vtpu-vm, runs a\n"
    "small program, and says how to fix whatever is wrong. A note is about something that not\n"
    "everybody needs. The exit status is 1 if there is a problem.\n"
    "\n"
    "  --json             print the findings as JSON\n"
    "  --python PROGRAM   look for JAX in this Python (python3)\n";

#define HUGE_PAGES "/sys/kernel/mm/transparent_hugepage/enabled"

void doctor_report(struct doctor *doctor, const char *check, enum verdict verdict, const char *fix,
                   const char *format, ...)
{
    static const char *const VERDICTS[] = {"ok", "note", "problem"};
    char detail[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof(detail), format, arguments);
    va_end(arguments);

    if (doctor->json.out) {
        json_open(&doctor->json, NULL, '{');
        json_string(&doctor->json, "check", check);
        json_string(&doctor->json, "status", VERDICTS[verdict]);
        json_string(&doctor->json, "detail", detail);
        json_string(&doctor->json, "fix", fix);
        json_close(&doctor->json, '}');
    } else {
        printf("%-8s %-11s ", VERDICTS[verdict], check);
        print_text(detail);
        putchar('\n');
        if (fix) {
            printf("%-20s fix: ", "");
            print_text(fix);
            putchar('\n');
        }
        fflush(stdout);
    }
    doctor->problems += verdict == VERDICT_PROBLEM;
}

static void check_simd(struct doctor *doctor)
{
    struct setting_value asked;
    vtpu_status_free(setting_read(SETTING_SIMD, &asked));
    vtpu_status *status = transport_choose_simd();
    const char *path = transport_simd_path();
    if (status)
        doctor_report(doctor, "simd", VERDICT_PROBLEM, "unset VTPU_SIMD", "%s",
                      vtpu_status_message(status));
    else if (strcmp(path, "portable") == 0)
        doctor_report(doctor, "simd", VERDICT_NOTE,
                      asked.is_set ? "unset VTPU_SIMD"
                                   : "use a CPU with AVX2 and FMA, and let a virtual machine "
                                     "see them (QEMU's -cpu host)",
                      "portable: the results are the same, and many times slower");
    else
        doctor_report(doctor, "simd", VERDICT_OK, NULL, "%s", path);
    vtpu_status_free(status);
}

static void report_misspelt(void *doctor, const char *message)
{
    doctor_report(doctor, "settings", VERDICT_NOTE, "'vtpu settings' lists the names", "%s",
                  message);
}

static void check_huge_pages(struct doctor *doctor)
{
    char modes[64] = "";
    FILE *file = fopen(HUGE_PAGES, "re");
    bool known = file && fgets(modes, sizeof(modes), file);
    if (file)
        fclose(file);
    if (!known)
        doctor_report(doctor, "huge-pages", VERDICT_NOTE,
                      "use a kernel with CONFIG_TRANSPARENT_HUGEPAGE, and mount /sys",
                      "cannot read " HUGE_PAGES "; without them, large arrays are slower");
    else if (strstr(modes, "[never]"))
        doctor_report(doctor, "huge-pages", VERDICT_NOTE, "echo madvise | sudo tee " HUGE_PAGES,
                      "turned off, so large arrays are slower");
    else
        doctor_report(doctor, "huge-pages", VERDICT_OK, NULL, "available for the chips' memory");
}

int command_doctor(int argc, char **argv)
{
    static const struct option OPTIONS[] = {
        {"json", no_argument, NULL, 'j'},
        {"python", required_argument, NULL, 'p'},
        USAGE_HELP_OPTION,
        {0},
    };
    struct doctor doctor = {0};
    for (int option; (option = usage_next_option(argc, argv, ":h", OPTIONS, HELP)) != -1;) {
        if (option == 'j')
            doctor.json.out = stdout;
        else
            doctor.python = optarg;
    }
    if (optind < argc)
        usage_error("unexpected argument '%s'", argv[optind]);

    if (doctor.json.out) {
        json_open(&doctor.json, NULL, '{');
        json_string(&doctor.json, "version", PROJECT_VERSION);
        json_open(&doctor.json, "checks", '[');
    }
    settings_find_misspelt(report_misspelt, &doctor);
    // The kernel's chips compute in QEMU, on a host that cannot be seen from here.
    bool in_guest = doctor_check_chips(&doctor);
    if (!in_guest) {
        check_simd(&doctor);
        check_huge_pages(&doctor);
    }
    doctor_check_jax(&doctor);
    if (!in_guest)
        doctor_check_vm(&doctor);
    if (doctor.json.out) {
        json_close(&doctor.json, ']');
        json_unsigned(&doctor.json, "problems", doctor.problems);
        json_close(&doctor.json, '}');
        putchar('\n');
    } else {
        printf("\nvtpu " PROJECT_VERSION ": %u problem%s\n", doctor.problems,
               doctor.problems == 1 ? "" : "s");
    }
    return doctor.problems ? EXIT_FAILURE : EXIT_SUCCESS;
}
