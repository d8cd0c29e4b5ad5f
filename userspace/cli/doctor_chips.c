// SPDX-License-Identifier: MIT
// `vtpu doctor` on the way to a chip: the bus, the driver, each node, and then a whole launch.
#include "cli/doctor.h"
#include "transport/nodes.h"
#include "transport/refusal.h"

#include <drm/vtpu_accel.h>
#include <vtpu/hw.h>
#include <vtpu/vtpu.h>

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xf86drm.h>

#define SAME_RELEASE "use the driver, QEMU and vtpu of one release"

enum {
    DRIVER_MAJOR = 1, // of the ioctls that this library makes
    LAUNCH_SECONDS = 20,
};

static void report_unopened(struct doctor *doctor, const struct chip_node *node, int error)
{
    char fix[256] = "see the kernel's log, with dmesg";
    struct stat file;
    if (error == ENOENT) {
        snprintf(fix, sizeof(fix), "mount devtmpfs on /dev, or give the container the node");
    } else if (error == EACCES && stat(node->path, &file) == 0) {
        const struct group *group = file.st_gid ? getgrgid(file.st_gid) : NULL;
        if (group && (file.st_mode & 060) == 060)
            snprintf(fix, sizeof(fix), "sudo usermod -aG %s $USER, and log in again",
                     group->gr_name);
        else
            snprintf(fix, sizeof(fix),
                     "install vtpu-dkms for its udev rule, or for now: sudo chmod a+rw %s",
                     node->path);
    }
    doctor_report(doctor, "chip", VERDICT_PROBLEM, fix, "chip %u: cannot open %s: %s",
                  node->chip_index, node->path, refusal_explain_open(error));
}

static void check_node(struct doctor *doctor, const struct chip_node *node)
{
    int fd = open(node->path, O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        report_unopened(doctor, node, errno);
        return;
    }
    struct drm_version driver = {0};
    struct drm_vtpu_chip_info chip = {0};
    struct drm_vtpu_query query = {DRM_VTPU_QUERY_CHIP, sizeof(chip), (uintptr_t)&chip};
    bool fits = drmIoctl(fd, DRM_IOCTL_VERSION, &driver) == 0 &&
                driver.version_major == DRIVER_MAJOR &&
                drmIoctl(fd, DRM_IOCTL_VTPU_QUERY, &query) == 0 && chip.version == VTPU_HW_VERSION;
    close(fd);
    char state[16] = "gone";
    chip_node_read(node, "state", state, sizeof(state));

    if (!fits)
        doctor_report(doctor, "chip", VERDICT_PROBLEM, SAME_RELEASE,
                      "chip %u: uAPI %d.%d and chip version %u, where this vtpu needs %d.x and %d",
                      node->chip_index, driver.version_major, driver.version_minor, chip.version,
                      DRIVER_MAJOR, VTPU_HW_VERSION);
    else if (strcmp(state, "ready") != 0)
        doctor_report(doctor, "chip", VERDICT_PROBLEM,
                      "wait a moment; if it stays so, run 'vtpu fault unplug --chip N' and "
                      "'vtpu fault replug' as root",
                      "chip %u: %s is not ready: its state is '%s'", node->chip_index, node->path,
                      state);
    else
        doctor_report(doctor, "chip", VERDICT_OK, NULL,
                      "chip %u: %s, uAPI %d.%d, chip version %u, %u cores, %llu MiB",
                      node->chip_index, node->path, driver.version_major, driver.version_minor,
                      chip.version, chip.cores, chip.hbm_size >> 20);
}

static void check_driver(struct doctor *doctor, uint32_t held, uint32_t loose)
{
    if (!held && !loose)
        doctor_report(doctor, "driver", VERDICT_OK, NULL,
                      "this machine has no chip, so programs run on the sim");
    else if (!loose)
        doctor_report(doctor, "driver", VERDICT_OK, NULL, "holds %u of %u chips", held, held);
    else if (access("/sys/bus/pci/drivers/vtpu", F_OK) != 0)
        doctor_report(doctor, "driver", VERDICT_PROBLEM,
                      "sudo modprobe vtpu, which the package vtpu-dkms builds for Linux 6.12 and "
                      "later; in vtpu-vm, leave out --no-module",
                      "not loaded, though the PCI bus has a chip");
    else
        doctor_report(doctor, "driver", VERDICT_PROBLEM,
                      "sudo vtpu fault replug; if that fails, dmesg says why",
                      "holds %u of %u chips", held, held + loose);
}

// The program is [1 2; 3 4] times itself.
static vtpu_status *square_matrix(vtpu_client *client, float out_square[4])
{
    static const char TEXT[] = "func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {\n"
                               "  %y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0]\n"
                               "      : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>\n"
                               "  return %y : tensor<2x2xf32>\n"
                               "}\n";
    static const float MATRIX[4] = {1, 2, 3, 4};
    vtpu_module *module = NULL;
    vtpu_executable *executable = NULL;
    vtpu_program *program = NULL;
    vtpu_buffer *matrix = NULL, *square = NULL;
    vtpu_event *launched = NULL;

    vtpu_status *status = vtpu_module_parse(TEXT, strlen(TEXT), "doctor", &module);
    if (!status)
        status = vtpu_compile(module, NULL, &executable);
    if (!status)
        status = vtpu_program_load(client, executable, &program);
    if (!status)
        status = vtpu_buffer_upload(client, &VTPU_SHAPE(VTPU_F32, 2, 2), MATRIX, sizeof(MATRIX),
                                    NULL, &matrix);
    if (!status)
        status = vtpu_program_launch(program, NULL, &matrix, 1, &square, 1, &launched);
    if (!status && !vtpu_event_poll(launched, LAUNCH_SECONDS * INT64_C(1000000000)))
        status = vtpu_status_create(VTPU_DEADLINE_EXCEEDED, "a small program did not finish");
    if (!status)
        status = vtpu_buffer_download(square, out_square, sizeof(MATRIX));

    vtpu_event_release(launched);
    vtpu_buffer_release(square);
    vtpu_buffer_release(matrix);
    vtpu_program_release(program);
    vtpu_executable_release(executable);
    vtpu_module_release(module);
    return status;
}

static void check_launch(struct doctor *doctor)
{
    vtpu_client *client;
    vtpu_status *status = vtpu_client_create(NULL, &client);
    if (status) {
        const char *message = vtpu_status_message(status);
        doctor_report(doctor, "launch", VERDICT_PROBLEM,
                      strstr(message, "VTPU_") ? "correct that variable, or unset it"
                                               : "mend any problem above, or set VTPU_BACKEND=sim",
                      "%s", message);
        vtpu_status_free(status);
        return;
    }
    const char *backend = vtpu_backend_name(vtpu_client_backend(client));
    float y[4] = {0};
    status = square_matrix(client, y);
    if (status)
        doctor_report(doctor, "launch", VERDICT_PROBLEM,
                      "'vtpu smi' shows who holds the chip, and 'sudo vtpu fault reset' resets it",
                      "on the %s backend: %s", backend, vtpu_status_message(status));
    else if (y[0] != 7 || y[1] != 10 || y[2] != 15 || y[3] != 22)
        doctor_report(doctor, "launch", VERDICT_PROBLEM, SAME_RELEASE,
                      "a matrix product came out wrong on the %s backend", backend);
    else
        doctor_report(doctor, "launch", VERDICT_OK, NULL,
                      "a matrix product came out right on the %s backend", backend);
    vtpu_status_free(status);
    vtpu_client_destroy(client);
}

bool doctor_check_chips(struct doctor *doctor)
{
    struct chip_node nodes[TRANSPORT_MAX_CHIPS];
    uint32_t held = chip_nodes_find(nodes), loose = chip_nodes_count_unbound();
    check_driver(doctor, held, loose);
    for (uint32_t i = 0; i < held; i++)
        check_node(doctor, &nodes[i]);
    check_launch(doctor);
    return held || loose;
}
