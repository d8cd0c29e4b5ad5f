/* SPDX-License-Identifier: MIT */
/* vtpu-vm: boots a guest, and stands in for its command's streams, signals and exit status. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "console.h"
#include "initramfs.h"
#include "protocol.h"
#include "qemu.h"

#define ESCAPE_KEY 0x1d /* Ctrl-] */
/* How long a panicking kernel gets to finish its report. */
#define PANIC_SECONDS 3
#define MAX_QEMU_OUTPUT 65536

struct session {
    struct options options;
    struct console console;
    GString *qemu_output;
    bool wants_input;
    bool on_terminal;
    gint64 deadline;     /* on the monotonic clock; 0: none */
    int status;          /* the command's; -1 until it ends */
    const char *failure; /* why the guest is given up on */
};

/* What the signal handlers use. */
static struct qemu qemu;
static struct termios saved_terminal;
static volatile sig_atomic_t terminal_is_raw, command_runs, interrupt_waits, resize_waits;

static int stop_guest(void)
{
    if (terminal_is_raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &saved_terminal);
    terminal_is_raw = false;
    return qemu_stop(&qemu);
}

static void die_of_signal(int number)
{
    stop_guest();
    signal(number, SIG_DFL);
    raise(number);
}

/* Ctrl-C goes to the command, which may want to clean up; a second one soon after ends it all. */
static void on_interrupt(int number)
{
    static struct timespec last;
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    long long since_ms =
        (now.tv_sec - last.tv_sec) * 1000LL + (now.tv_nsec - last.tv_nsec) / 1000000;
    /* timeout(1) signals both its child and its process group, which is one request. */
    if (since_ms < 100)
        return;
    if (!command_runs || since_ms < 2000)
        die_of_signal(number);
    last = now;
    interrupt_waits = true;
}

static void on_resize(int number)
{
    (void)number;
    resize_waits = true;
}

static void handle_signals(void)
{
    static const int fatal[] = {SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    struct sigaction action = {.sa_handler = die_of_signal}, old;

    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < G_N_ELEMENTS(fatal); i++) {
        /* Under nohup, a hang-up stays ignored. */
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(fatal[i], &action, NULL);
    }
    action.sa_handler = on_interrupt;
    sigaction(SIGINT, &action, NULL);
    action.sa_handler = on_resize;
    sigaction(SIGWINCH, &action, NULL);
    /* In the background, reading the terminal then fails instead of stopping us. */
    signal(SIGTTIN, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
}

/* A closed standard stream would otherwise be mistaken for the first file that we open. */
static void open_missing_streams(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            exit(EXIT_VM_FAILED);
    }
}

static void describe_streams(struct session *session, char kinds[4])
{
    struct stat output, errors;
    bool shared = fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
                  output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;

    session->on_terminal = isatty(STDOUT_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
    kinds[0] = kinds[1] = session->on_terminal ? STREAM_TERMINAL : STREAM_PIPE;
    kinds[2] = shared ? STREAM_WITH_OUTPUT : STREAM_PIPE;
    kinds[3] = '\0';
}

/* The guest's terminal does the echoing and turns keys into signals. */
static void make_terminal_raw(void)
{
    if (terminal_is_raw || tcgetattr(STDIN_FILENO, &saved_terminal) != 0)
        return;

    struct termios raw = saved_terminal;
    cfmakeraw(&raw);
    terminal_is_raw = true;
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

static void send_window_size(void)
{
    struct winsize size = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    message_send_value(qemu.port, MESSAGE_RESIZE, (uint32_t)size.ws_row << 16 | size.ws_col);
}

static void set_deadline(struct session *session, unsigned seconds)
{
    session->deadline = seconds ? g_get_monotonic_time() + (gint64)seconds * G_USEC_PER_SEC : 0;
}

static void forward_input(struct session *session)
{
    static struct message message = {.type = MESSAGE_INPUT};
    ssize_t size = read(STDIN_FILENO, message.data, sizeof(message.data));

    if (size < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    message.size = size > 0 ? (uint16_t)size : 0;
    if (session->on_terminal && memchr(message.data, ESCAPE_KEY, message.size))
        die_of_signal(SIGTERM);
    session->wants_input = false;
    message_send(qemu.port, &message);
}

static void hear_guest(struct session *session)
{
    static struct message message;

    if (!message_receive(qemu.port, &message)) {
        session->failure = command_runs ? "the guest stopped before its command ended"
                                        : "the guest stopped while it was booting";
        return;
    }
    switch (message.type) {
    case MESSAGE_STARTED:
        session->wants_input = false;
        set_deadline(session, 0);
        if (session->on_terminal)
            make_terminal_raw();
        send_window_size();
        command_runs = true;
        break;
    case MESSAGE_OUTPUT:
    case MESSAGE_ERRORS:
        if (!write_fully(message.type == MESSAGE_OUTPUT ? STDOUT_FILENO : STDERR_FILENO,
                         message.data, message.size))
            session->failure = g_strdup_printf("cannot write the output: %s", strerror(errno));
        break;
    case MESSAGE_WANT_INPUT:
        session->wants_input = true;
        break;
    case MESSAGE_EXIT:
        message.data[MIN(message.size, MESSAGE_MAX_SIZE - 1)] = '\0';
        if (console_taint_is_bug(message.data) && !session->console.reported)
            session->failure = "the guest's kernel reported a bug";
        session->status = (int)(message.value & 0xff);
        break;
    default:
        session->failure = "the guest sent a message that makes no sense";
    }
}

/* Reads what is waiting, and closes the channel at its end. */
static size_t read_channel(int *channel, char *buffer, size_t capacity)
{
    ssize_t size = *channel < 0 ? -1 : recv(*channel, buffer, capacity, MSG_DONTWAIT);

    if (size == 0) {
        close(*channel);
        *channel = -1;
    }
    return size > 0 ? (size_t)size : 0;
}

static void read_logs(struct session *session)
{
    bool had_panicked = session->console.panicked;
    char buffer[4096];

    for (size_t size; (size = read_channel(&qemu.console, buffer, sizeof(buffer)));)
        console_feed(&session->console, buffer, size);
    if (session->console.panicked && !had_panicked)
        set_deadline(session, PANIC_SECONDS);

    for (size_t size; (size = read_channel(&qemu.output, buffer, sizeof(buffer)));) {
        if (session->qemu_output->len < MAX_QEMU_OUTPUT)
            g_string_append_len(session->qemu_output, buffer, (gssize)size);
        /* After this QEMU neither runs the guest nor exits. */
        if (strstr(session->qemu_output->str, "KVM internal error"))
            session->failure = "KVM does not work on this machine; leave out --kvm";
    }
}

static void wait_for_events(struct session *session)
{
    struct pollfd watched[] = {
        {.fd = qemu.port, .events = POLLIN},
        {.fd = session->wants_input ? STDIN_FILENO : -1, .events = POLLIN},
        {.fd = qemu.console, .events = POLLIN},
        {.fd = qemu.output, .events = POLLIN},
    };
    sigset_t all, usual;

    /* Signals are let in only while we sleep, so that none slips by just before. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &usual);
    if (!interrupt_waits && !resize_waits) {
        ppoll(watched, G_N_ELEMENTS(watched),
              session->deadline ? &(struct timespec){.tv_sec = 1} : NULL, &usual);
    }
    sigprocmask(SIG_SETMASK, &usual, NULL);

    if (watched[2].revents || watched[3].revents)
        read_logs(session);
    /* Input for a QEMU that is gone would end vtpu-vm with SIGPIPE, before it could say why. */
    if (watched[1].revents && !(watched[0].revents & POLLHUP))
        forward_input(session);
    if (watched[0].revents)
        hear_guest(session);
}

static void relay(struct session *session)
{
    set_deadline(session, session->options.boot_seconds);
    while (session->status < 0 && !session->failure) {
        wait_for_events(session);
        if (interrupt_waits) {
            interrupt_waits = false;
            message_send_value(qemu.port, MESSAGE_SIGNAL, SIGINT);
        }
        if (resize_waits) {
            resize_waits = false;
            if (command_runs)
                send_window_size();
        }
        if (session->deadline && g_get_monotonic_time() > session->deadline) {
            session->failure = session->console.panicked
                                   ? "the guest's kernel panicked"
                                   : "the guest did not boot in time; see --boot-timeout";
        }
    }
}

/* What QEMU says as it obeys qemu_stop() is no news. */
static void show_qemu_output(const GString *output)
{
    g_auto(GStrv) lines = g_strsplit(output->str, "\n", -1);

    for (char **line = lines; *line; line++) {
        if (**line && !strstr(*line, "terminating on signal"))
            fprintf(stderr, "%s\n", *line);
    }
}

static int conclude(struct session *session)
{
    int qemu_status = stop_guest();

    read_logs(session);
    if (WIFSIGNALED(qemu_status) && (session->status < 0 || WTERMSIG(qemu_status) != SIGKILL)) {
        session->failure =
            g_strdup_printf("%s (QEMU: %s)", session->failure ? session->failure : "ending failed",
                            strsignal(WTERMSIG(qemu_status)));
    }
    if (session->failure)
        console_show_recent(&session->console);
    if (qemu.server.has_died)
        server_report_death(&qemu.server);
    /* QEMU complains of every access to a server that is gone. */
    if (!qemu.server.has_died || session->failure)
        show_qemu_output(session->qemu_output);
    if (session->failure)
        quit(EXIT_VM_FAILED, "%s", session->failure);
    if (session->console.reported)
        quit(EXIT_VM_FAILED, "the guest's kernel reported a bug; the command's status was %d",
             session->status);
    return session->status;
}

int main(int argc, char **argv)
{
    struct session session = {.status = -1};
    char streams[4];

    (void)argc;
    open_missing_streams();
    options_parse(&session.options, argv);

    g_autofree char *directory = getcwd(NULL, 0);
    if (!directory)
        quit(EXIT_VM_FAILED, "cannot find the current directory: %s", strerror(errno));
    describe_streams(&session, streams);
    console_init(&session.console, session.options.console_file);
    session.qemu_output = g_string_new(NULL);

    qemu_start(&qemu, &session.options, directory,
               initramfs_create(&session.options, directory, streams));
    handle_signals();
    relay(&session);
    return conclude(&session);
}
