// SPDX-License-Identifier: MIT
// Which of a job's hosts to start on this machine, and how they will find the others.
#include "cli/exec_job.h"

#include "cli/messages.h"
#include "support/hex.h"
#include "support/slice.h"

#include <vtpu/settings.h>

#include <errno.h>
#include <ftw.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>

// What a scheduler calls a task's index. The first that is set counts.
static const char *const INDEX_VARIABLES[] = {
    "SLURM_PROCID",
    "JOB_COMPLETION_INDEX", // Kubernetes: an indexed Job, or a JobSet
    "LWS_WORKER_INDEX",     // Kubernetes: a LeaderWorkerSet
    "OMPI_COMM_WORLD_RANK",
};

static bool set_text(enum setting_id id, const char *text)
{
    return setenv(setting_rows[id].variable, text, 1) == 0 || fail("out of host memory");
}

static bool set_number(enum setting_id id, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof(text), "%llu", (unsigned long long)number);
    return set_text(id, text);
}

static unsigned long number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtoul(text, NULL, 10) : 0;
}

// How many tasks srun started, of which this is one. A batch script itself is in no step.
static unsigned long slurm_tasks(void)
{
    if (!getenv("SLURM_STEP_NODELIST") || !getenv("SLURM_PROCID"))
        return 0;
    return number_in("SLURM_STEP_NUM_TASKS") ?: number_in("SLURM_NTASKS");
}

// The first node of a list such as "a[01-04,07]x,b". The port differs for each job and step.
static bool set_slurm_coordinator(void)
{
    enum {
        PORTS = 4096,
        FIRST_PORT = 65536 - PORTS, // above those that Linux gives out by itself
    };
    char address[SETTING_NAME_SIZE + 8];
    size_t length = 0;
    for (const char *at = getenv("SLURM_STEP_NODELIST"); at && *at && *at != ',';) {
        bool is_range = *at == '[';
        size_t kept = strcspn(at + is_range, is_range ? "-,]" : "[,");
        if (length + kept >= SETTING_NAME_SIZE)
            return fail("SLURM_STEP_NODELIST has too long a name");
        memcpy(address + length, at + is_range, kept);
        length += kept;
        at += is_range ? strcspn(at, "]") : kept;
        at += *at == ']';
    }
    snprintf(address + length, sizeof(address) - length, ":%lu",
             FIRST_PORT + (number_in("SLURM_JOB_ID") + 61 * number_in("SLURM_STEP_ID")) % PORTS);
    return succeeded(setting_parse(SETTING_COORDINATOR, "the first of SLURM_STEP_NODELIST", address,
                                   &(struct setting_value){0})) &&
           set_text(SETTING_COORDINATOR, address);
}

static bool take_scheduler_index(struct setting_value *index)
{
    for (size_t i = 0; i < sizeof(INDEX_VARIABLES) / sizeof(*INDEX_VARIABLES); i++) {
        const char *text = getenv(INDEX_VARIABLES[i]);
        if (text && *text && (i > 0 || slurm_tasks() > 1))
            return succeeded(setting_parse(SETTING_HOST_INDEX, INDEX_VARIABLES[i], text, index));
    }
    return true;
}

static bool check_one_of_several(const struct job *job, bool has_coordinator)
{
    char secret[VTPU_SECRET_SIZE];
    if (job->first >= job->hosts)
        return fail("there is no host %u among %u; they are numbered from 0", job->first,
                    job->hosts);
    if (!has_coordinator)
        return fail("host %u of %u needs --coordinator, the address of host 0", job->first,
                    job->hosts);
    if (!succeeded(vtpu_settings_read_secret(secret)))
        return false;
    return *secret || fail("hosts that are started apart need the same secret, in VTPU_SECRET or "
                           "in the file VTPU_SECRET_FILE; 'openssl rand -hex 32' makes one");
}

// On the sim, with no word on the chips, each host has one.
static bool share_chips(const struct setting_value *settings, bool is_sim, uint32_t hosts)
{
    const struct setting_value *tpu = &settings[SETTING_TPU];
    uint32_t chips = (uint32_t)settings[SETTING_CHIPS].number ?: vtpu_slice_chips(&tpu->slice);
    uint32_t owners[VTPU_MAX_HOSTS];
    if (!chips)
        return !is_sim || set_number(SETTING_CHIPS, hosts);
    vtpu_slice slice = tpu->is_set ? tpu->slice : slice_of_chips(VTPU_GENERATION_DEFAULT, chips);
    return succeeded(vtpu_slice_divide(&slice, chips, hosts, owners));
}

bool job_plan(const struct setting_value settings[SETTING_TOTAL], bool is_sim, struct job *job)
{
    const struct setting_value *hosts = &settings[SETTING_HOSTS], *chips = &settings[SETTING_CHIPS];
    const vtpu_slice *slice = &settings[SETTING_TPU].slice;
    struct setting_value index = settings[SETTING_HOST_INDEX];
    bool has_coordinator = settings[SETTING_COORDINATOR].is_set;
    bool is_whole = !chips->is_set || chips->number == vtpu_slice_chips(slice);
    *job = (struct job){
        .hosts = hosts->is_set ? (uint32_t)hosts->number
                 : is_whole    ? vtpu_slice_hosts(slice)
                               : 1,
        .grace_seconds = (uint32_t)settings[SETTING_GRACE].number,
    };
    if (job->hosts == 1) {
        if (!hosts->is_set && (index.is_set || has_coordinator))
            return fail("a host's index and the coordinator need --hosts, or a slice of several");
        return !index.number || fail("there is no host %u among 1; they are numbered from 0",
                                     (unsigned)index.number);
    }
    if (!index.is_set && slurm_tasks() > 1) {
        if (slurm_tasks() != job->hosts)
            return fail("Slurm started %lu tasks, and the job has %u hosts; give --hosts %lu",
                        slurm_tasks(), job->hosts, slurm_tasks());
        if (!has_coordinator && !set_slurm_coordinator())
            return false;
        has_coordinator = true;
    }
    if (!index.is_set && has_coordinator && !take_scheduler_index(&index))
        return false;
    job->first = (uint32_t)index.number;
    job->count = index.is_set ? 1 : job->hosts;
    return (!index.is_set || check_one_of_several(job, has_coordinator)) &&
           share_chips(settings, is_sim, job->hosts);
}

static bool make_secret(void)
{
    unsigned char random[32];
    char text[2 * sizeof(random) + 1];
    if (getrandom(random, sizeof(random), 0) != sizeof(random))
        return fail("cannot make a secret: %s", strerror(errno));
    *hex_write(text, random, sizeof(random)) = '\0';
    unsetenv(setting_rows[SETTING_SECRET_FILE].variable);
    return set_text(SETTING_SECRET, text);
}

// The socket stays bound, so that no other job is given the port. It never listens, so host 0 can.
static bool reserve_port(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    char text[32];
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}))
        return fail("cannot get a port on loopback for JAX's coordinator: %s", strerror(errno));
    snprintf(text, sizeof(text), "127.0.0.1:%u", ntohs(address.sin_port));
    return set_text(SETTING_COORDINATOR, text);
}

static bool make_folder(struct job *job)
{
    const char *temporary = getenv("TMPDIR");
    temporary = temporary && *temporary == '/' ? temporary : P_tmpdir;
    snprintf(job->folder, sizeof(job->folder), "%s/vtpu-XXXXXX", temporary);
    if (mkdtemp(job->folder))
        return set_text(SETTING_STORE, job->folder);
    *job->folder = '\0';
    return fail("cannot make a folder in %s: %s", temporary, strerror(errno));
}

// UCX unlinks each file of shared memory only after it has filled it, so a host that is killed just
// then leaves one behind. Without a usable /dev/shm, UCX itself says so if it is needed.
static bool make_memory_folder(struct job *job)
{
    char name[] = "/dev/shm/vtpu-XXXXXX";
    if (!mkdtemp(name))
        return true;
    snprintf(job->memory_folder, sizeof(job->memory_folder), "%s", name);
    return setenv("UCX_POSIX_DIR", name, 0) == 0 || fail("out of host memory");
}

bool job_prepare(struct job *job)
{
    struct setting_value coordinator, store;
    // Python would hold back its output, which goes to a pipe.
    if (setenv("PYTHONUNBUFFERED", "1", 0) || !set_number(SETTING_HOSTS, job->hosts))
        return false;
    if (job->count < job->hosts)
        return make_memory_folder(job);
    return succeeded(setting_read(SETTING_COORDINATOR, &coordinator)) &&
           succeeded(setting_read(SETTING_STORE, &store)) && make_secret() &&
           (coordinator.is_set || reserve_port()) && (store.is_set || make_folder(job)) &&
           make_memory_folder(job);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    remove(path);
    return 0;
}

void job_remove_folders(const struct job *job)
{
    const char *const folders[] = {job->folder, job->memory_folder};
    for (size_t i = 0; i < sizeof(folders) / sizeof(*folders); i++)
        if (*folders[i])
            nftw(folders[i], remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
