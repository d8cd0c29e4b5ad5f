// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Never linked: the Makefile compiles one part at a time to learn what this kernel offers. */

#ifdef PROBE_DMA_FENCE_CHECK_AND_SIGNAL
#include <linux/dma-fence.h>
static_assert(sizeof(dma_fence_check_and_signal(NULL)));
#endif

#ifdef PROBE_DMA_FENCE_INIT64
#include <linux/dma-fence.h>
static typeof(dma_fence_init64) *vtpu_probed __maybe_unused;
#endif

#ifdef PROBE_DMEM_CGROUP
#include <linux/cgroup_dmem.h>
#endif

#ifdef PROBE_DMEM_CGROUP_INIT
#include <linux/cgroup_dmem.h>
static_assert(sizeof(struct dmem_cgroup_init));
#endif

#ifdef PROBE_DRM_DEV_WEDGED_EVENT
#include <drm/drm_drv.h>
static typeof(drm_dev_wedged_event) *vtpu_probed __maybe_unused;
#endif

#ifdef PROBE_DRM_WEDGE_TASK_INFO
#include <drm/drm_device.h>
static_assert(sizeof(struct drm_wedge_task_info));
#endif

#ifdef PROBE_DRM_SCHED_INIT_ARGS
#include <drm/gpu_scheduler.h>
static_assert(sizeof(struct drm_sched_init_args));
#endif

#ifdef PROBE_DRM_SCHED_JOB_CLIENT_ID
#include <drm/gpu_scheduler.h>
static_assert(sizeof(drm_sched_job_init(NULL, NULL, 1, NULL, 0)));
#endif

#ifdef PROBE_DRM_SYNCOBJ_HANDLE_POINT
#include <linux/build_bug.h>
#include <drm/drm.h>
static_assert(sizeof_field(struct drm_syncobj_handle, point));
#endif

#ifdef PROBE_MODULE_IMPORT_NS_UNQUOTED
#include <linux/module.h>
MODULE_IMPORT_NS(DMA_BUF);
#endif

#ifdef PROBE_SYSTEM_DFL_WQ
#include <linux/workqueue.h>
static_assert(sizeof(system_dfl_wq));
#endif
