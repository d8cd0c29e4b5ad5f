/* SPDX-License-Identifier: MIT */
/* Describes the machine to QEMU, and starts and stops it. */
#include "qemu.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol.h"
#include "tsc.h"

#define FIRST_CHIP_SLOT 8
#define STOP_POLL_MS 10
#define STOP_GRACE_MS 3000

/* The files that QEMU inherits. */
enum {
    FILE_PORT,
    FILE_CONSOLE,
    FILE_INITRAMFS,
    FILE_COUNT
};

static G_GNUC_PRINTF(3, 4) void add(GPtrArray *words, const char *option, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_ptr_array_add(words, g_strdup(option));
    g_ptr_array_add(words, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

/* In QEMU's options a comma is written twice. */
static char *escape(const char *path)
{
    GString *text = g_string_new(path);

    g_string_replace(text, ",", ",,", 0);
    return g_string_free(text, FALSE);
}

static void add_machine(GPtrArray *words, const struct options *options)
{
    add(words, "-machine", "q35,sata=off,smbus=off,vmport=off%s",
        options->kvm ? ",kernel-irqchip=split" : "");
    add(words, "-accel", "%s", options->kvm ? "kvm" : "tcg,thread=multi");
    /* Emulated, five-level paging and byte-wise string instructions only slow the guest down. */
    add(words, "-cpu", "%s", options->kvm ? "host" : "max,la57=off,erms=off,fsrm=off,phys-bits=46");
    add(words, "-smp", "%u", options->cpus);
    add(words, "-m", "%" G_GUINT64_FORMAT "M", options->memory_size >> 20);
    add(words, "-display", "none");
    add(words, "-action", "reboot=%s", options->allow_reboot ? "reset" : "shutdown");
    if (options->iommu)
        add(words, "-device", "intel-iommu,intremap=on,aw-bits=48");
}

static void add_kernel(GPtrArray *words, const struct options *options, int initramfs)
{
    g_autoptr(GString) line = g_string_new("console=ttyS0 printk.time=1 oops=panic kunit.enable=1");

    /* The serial console is slow, so it carries only warnings unless someone wants the rest. */
    g_string_append_printf(line, " loglevel=%d", options->console_file ? 7 : 5);
    g_string_append(line, " mitigations=off cryptomgr.notests");
    /* Checks of one timer against another fail on a busy host. */
    g_string_append(line, " no_timer_check tsc=reliable");
    if (!options->kvm)
        g_string_append_printf(line, " tsc_early_khz=%u", tsc_measure_khz());
    /* QEMU keeps translated code by its address, so a program that stays put starts sooner. */
    if (!options->kvm)
        g_string_append(line, " norandmaps");
    /* Otherwise a kernel that is built without ASPM leaves the slots to the firmware. */
    g_string_append(line, " pcie_ports=native");
    if (options->iommu)
        g_string_append(line, " intel_iommu=on iommu.strict=1");
    if (options->kernel_arguments)
        g_string_append_printf(line, " %s", options->kernel_arguments);

    add(words, "-kernel", "%s", options->kernel);
    add(words, "-initrd", "/proc/self/fd/%d", initramfs);
    add(words, "-append", "%s", line->str);
}

static void add_share(GPtrArray *words, const char *name, const char *path, bool writable)
{
    g_autofree char *escaped = escape(path);

    add(words, "-fsdev", "local,id=%s,path=%s,security_model=none,multidevs=remap,readonly=%s",
        name, escaped, writable ? "off" : "on");
    add(words, "-device", "virtio-9p-pci,fsdev=%s,mount_tag=%s", name, name);
}

/* Linux probes the root ports in order, so chip N is /dev/accel/accelN. */
static void add_chips(GPtrArray *words, const struct options *options)
{
    /* Hot-plug is then PCI Express's own, and not ACPI's. */
    add(words, "-global", "ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off");
    /* As defaults, these hold for a chip that is plugged in later too. */
    add(words, "-global", "vtpu.pod-size=%u", options->chips);
    add(words, "-global", "vtpu.cores=%u", options->cores);
    add(words, "-global", "vtpu.hbm=%" G_GUINT64_FORMAT, options->hbm_size);
    if (options->simd)
        add(words, "-global", "vtpu.simd=%s", options->simd);
    add(words, "-global", "vtpu.vmem=%" G_GUINT64_FORMAT, options->vmem_pool);
    for (unsigned i = 0; i < options->chips; i++) {
        /* The reserve leaves room for a chip in a slot that was empty at boot. */
        add(words, "-device",
            "pcie-root-port,id=port%u,slot=%u,addr=%x,io-reserve=0,pref64-reserve="
            "%" G_GUINT64_FORMAT,
            i, i, FIRST_CHIP_SLOT + i, (guint64)1 << g_bit_storage(options->hbm_size - 1));
        add(words, "-device", "vtpu,id=vtpu%u,bus=port%u,index=%u", i, i, i);
    }
}

static char **make_command(const struct options *options, const char *directory,
                           const int files[FILE_COUNT])
{
    GPtrArray *words = g_ptr_array_new();

    g_ptr_array_add(words, g_strdup(options->qemu));
    g_ptr_array_add(words, g_strdup("-nodefaults"));
    g_ptr_array_add(words, g_strdup("-no-user-config"));
    add_machine(words, options);
    add_kernel(words, options, files[FILE_INITRAMFS]);

    add(words, "-chardev", "socket,id=console,fd=%d", files[FILE_CONSOLE]);
    add(words, "-serial", "chardev:console");
    add(words, "-chardev", "socket,id=port,fd=%d", files[FILE_PORT]);
    add(words, "-device", "virtio-serial-pci,max_ports=2");
    add(words, "-device", "virtserialport,chardev=port,nr=1");
    add_share(words, SHARE_ROOT, "/", false);
    add_share(words, SHARE_DIRECTORY, directory, true);
    add_chips(words, options);

    if (options->qmp_socket) {
        g_autofree char *path = escape(options->qmp_socket);

        add(words, "-chardev", "socket,id=qmp,path=%s,server=on,wait=off", path);
        add(words, "-mon", "qmp,mode=control");
    }
    for (char **word = options->qemu_arguments; word && *word; word++)
        g_ptr_array_add(words, g_strdup(*word));
    g_ptr_array_add(words, NULL);
    return (char **)g_ptr_array_free(words, FALSE);
}

static G_NORETURN void become_qemu(char **command, const int files[FILE_COUNT], int output,
                                   pid_t parent)
{
    /* The kernel ends QEMU when we die, even by SIGKILL, unless that has happened already. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(EXIT_VM_FAILED);
    /* Ctrl-C is meant for the guest's command. */
    setpgid(0, 0);

    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    for (int i = 0; i < FILE_COUNT; i++)
        fcntl(files[i], F_SETFD, 0);
    execv(command[0], command);
    perror(command[0]);
    _exit(EXIT_VM_FAILED);
}

static int open_channel(int *out_theirs)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        quit(EXIT_VM_FAILED, "cannot make a socket: %s", strerror(errno));
    *out_theirs = ends[1];
    return ends[0];
}

void qemu_start(struct qemu *qemu, const struct options *options, const char *directory,
                int initramfs)
{
    int files[FILE_COUNT] = {[FILE_INITRAMFS] = initramfs};
    int output;
    pid_t self = getpid();

    qemu->port = open_channel(&files[FILE_PORT]);
    qemu->console = open_channel(&files[FILE_CONSOLE]);
    qemu->output = open_channel(&output);

    g_auto(GStrv) command = make_command(options, directory, files);
    pid_t pid = fork();

    if (pid < 0)
        quit(EXIT_VM_FAILED, "cannot start QEMU: %s", strerror(errno));
    if (pid == 0)
        become_qemu(command, files, output, self);
    qemu->pid = pid;
    for (int i = 0; i < FILE_COUNT; i++)
        close(files[i]);
    close(output);
}

int qemu_stop(struct qemu *qemu)
{
    int status = 0;

    if (qemu->pid == 0)
        return status;
    /* Asked first, it flushes its files and removes its socket. */
    kill(qemu->pid, SIGTERM);
    for (int waited = 0; waitpid(qemu->pid, &status, WNOHANG) == 0; waited += STOP_POLL_MS) {
        if (waited >= STOP_GRACE_MS)
            kill(qemu->pid, SIGKILL);
        poll(NULL, 0, STOP_POLL_MS);
    }
    qemu->pid = 0;
    return status;
}
