/* SPDX-License-Identifier: MIT */
#include "machine.h"

#include <inttypes.h>
#include <linux/pci_regs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vtpu/hw.h>

#define CONFIG_ADDRESS_PORT 0xcf8
#define CONFIG_DATA_PORT 0xcfc

uint8_t *ram;

static pid_t qemu;
static FILE *qtest_channel, *qmp_channel;

static _Noreturn void become_qemu(int memory, int qtest_end, int qmp_end, bool iommu)
{
    char backend[128], monitor[64], chip[64];
    const char *path = getenv("VTPU_QEMU");

    snprintf(backend, sizeof(backend),
             "memory-backend-file,id=ram,size=%u,mem-path=/proc/self/fd/%d,share=on", RAM_SIZE,
             memory);
    snprintf(monitor, sizeof(monitor), "socket,id=qmp,fd=%d", qmp_end);
    snprintf(chip, sizeof(chip), "vtpu,id=chip,bus=port0,pod-size=2,hbm=%u", HBM_SIZE);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(qtest_end, STDIN_FILENO);
    dup2(qtest_end, STDOUT_FILENO);
    if (path) {
        /* clang-format off */
        execl(path, path, "-nodefaults", "-display", "none",
              "-machine", "q35,memory-backend=ram", "-object", backend,
              "-accel", "qtest", "-qtest", "stdio", "-qtest-log", "/dev/null",
              "-chardev", monitor, "-mon", "qmp,mode=control",
              iommu ? "-device" : "-name", iommu ? "intel-iommu" : "plain",
              "-global", "ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off",
              "-device", "pcie-root-port,id=port0,slot=0,addr=8", "-device", chip,
              "-device", "pcie-root-port,id=spare,slot=1,addr=9", NULL);
        /* clang-format on */
    }
    perror("cannot run $VTPU_QEMU");
    _exit(1);
}

static FILE *open_channel(int *out_theirs)
{
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    *out_theirs = ends[1];
    return fdopen(ends[0], "r");
}

static const char *read_line(FILE *channel)
{
    static char line[4096];

    if (!fgets(line, sizeof(line), channel))
        fail_msg("QEMU has died");
    return line;
}

const char *qmp(const char *command, const char *arguments)
{
    dprintf(fileno(qmp_channel), "{'execute': '%s', 'arguments': {%s}}\n", command, arguments);
    for (;;) {
        const char *line = read_line(qmp_channel);

        if (strstr(line, "{\"return\"") == line || strstr(line, "{\"error\"") == line)
            return line;
    }
}

void qmp_succeeds(const char *command, const char *arguments)
{
    assert_string_equal(qmp(command, arguments), "{\"return\": {}}\r\n");
}

void qmp_fails(const char *command, const char *arguments, const char *message)
{
    const char *reply = qmp(command, arguments);

    if (!strstr(reply, "\"error\"") || !strstr(reply, message))
        fail_msg("%s gave %s, and not an error with '%s'", arguments, reply, message);
}

__attribute__((format(printf, 1, 2))) static uint64_t qtest(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vdprintf(fileno(qtest_channel), format, arguments);
    va_end(arguments);

    const char *reply = read_line(qtest_channel);
    assert_memory_equal(reply, "OK", 2);
    return strtoull(reply + 2, NULL, 0);
}

static char suffix_for(unsigned size)
{
    return " bw l   q"[size];
}

uint64_t bus_read(uint64_t address, unsigned size)
{
    return qtest("read%c %" PRIu64 "\n", suffix_for(size), address);
}

void bus_write(uint64_t address, unsigned size, uint64_t value)
{
    qtest("write%c %" PRIu64 " %" PRIu64 "\n", suffix_for(size), address, value);
}

/* Gives the port that carries the data. */
static unsigned select_config(unsigned function, unsigned offset)
{
    qtest("outl %u %u\n", CONFIG_ADDRESS_PORT, 1U << 31 | function << 8 | (offset & ~3U));
    return CONFIG_DATA_PORT + offset % 4;
}

uint32_t config_read(unsigned function, unsigned offset, unsigned size)
{
    return qtest("in%c %u\n", suffix_for(size), select_config(function, offset));
}

void config_write(unsigned function, unsigned offset, unsigned size, uint32_t value)
{
    qtest("out%c %u %u\n", suffix_for(size), select_config(function, offset), value);
}

unsigned config_find_capability(unsigned function, unsigned id)
{
    unsigned offset = config_read(function, PCI_CAPABILITY_LIST, 1);

    while (offset && config_read(function, offset + PCI_CAP_LIST_ID, 1) != id)
        offset = config_read(function, offset + PCI_CAP_LIST_NEXT, 1);
    assert_int_not_equal(offset, 0);
    return offset;
}

void machine_advance_ms(unsigned milliseconds)
{
    qtest("clock_step %llu\n", milliseconds * 1000000ULL);
}

void machine_suspend(void)
{
    const unsigned lpc = 0x1f << 3, ports = 0x600, control = ports + 4;
    const unsigned sleep_to_ram = 1 << 13 | 1 << 10;

    config_write(lpc, 0x40, 4, ports | 1);
    config_write(lpc, 0x44, 1, 0x80);
    qtest("outw %u %u\n", control, sleep_to_ram);
    while (!strstr(qmp("query-status", ""), "\"suspended\""))
        usleep(1000);
}

void machine_enable_chip(void)
{
    const unsigned slot = config_find_capability(PORT, PCI_CAP_ID_EXP) + PCI_EXP_SLTCTL;

    config_write(PORT, slot, 2, PCI_EXP_SLTCTL_PWR_ON | PCI_EXP_SLTCTL_PWR_IND_ON);
    config_write(PORT, PCI_SECONDARY_BUS, 1, CHIP >> 8);
    config_write(PORT, PCI_SUBORDINATE_BUS, 1, CHIP >> 8);
    config_write(PORT, PCI_MEMORY_BASE, 2, REGISTERS_AT >> 16);
    config_write(PORT, PCI_MEMORY_LIMIT, 2, (REGISTERS_AT >> 16) + 0xf0);
    config_write(PORT, PCI_COMMAND, 2, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);

    config_write(CHIP, PCI_BASE_ADDRESS_0 + 4 * VTPU_BAR_REGISTERS, 4, REGISTERS_AT);
    config_write(CHIP, PCI_BASE_ADDRESS_0 + 4 * VTPU_BAR_MSIX, 4, MSIX_AT);
    config_write(CHIP, PCI_BASE_ADDRESS_0 + 4 * VTPU_BAR_HBM, 4, HBM_AT);
    config_write(CHIP, PCI_COMMAND, 2, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
}

uint64_t machine_resident_bytes(void)
{
    char path[32], line[128], *resident;

    snprintf(path, sizeof(path), "/proc/%d/statm", qemu);
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    assert_non_null(fgets(line, sizeof(line), file));
    fclose(file);
    resident = strchr(line, ' ');
    assert_non_null(resident);
    return strtoull(resident, NULL, 10) * getpagesize();
}

static int start(bool iommu)
{
    int memory = memfd_create("ram", 0), qtest_end, qmp_end;

    assert_int_equal(ftruncate(memory, RAM_SIZE), 0);
    ram = mmap(NULL, RAM_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    assert_ptr_not_equal(ram, MAP_FAILED);
    qtest_channel = open_channel(&qtest_end);
    qmp_channel = open_channel(&qmp_end);
    signal(SIGPIPE, SIG_IGN);

    qemu = fork();
    assert_int_not_equal(qemu, -1);
    if (qemu == 0)
        become_qemu(memory, qtest_end, qmp_end, iommu);
    close(memory);
    close(qtest_end);
    close(qmp_end);
    qmp_succeeds("qmp_capabilities", "");
    machine_enable_chip();
    return 0;
}

int machine_start(void **state)
{
    return start(false);
}

int machine_start_with_iommu(void **state)
{
    return start(true);
}

int machine_stop(void **state)
{
    int status = -1;

    qmp_succeeds("quit", "");
    waitpid(qemu, &status, 0);
    fclose(qtest_channel);
    fclose(qmp_channel);
    munmap(ram, RAM_SIZE);
    return status;
}
