/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The driver is written for the newest kernel, and this is what older ones lack, back to
 * Linux 6.12. Stable kernels take such changes at any time, so the HAVE_* macros come from
 * compiling vtpu_compat_probe.c, and never from a version number.
 */
#ifndef __VTPU_COMPAT_H__
#define __VTPU_COMPAT_H__

#include <linux/dma-fence.h>
#include <linux/module.h>
#include <linux/workqueue.h>

#include <drm/drm.h>
#include <drm/drm_drv.h>
#include <drm/gpu_scheduler.h>

#ifdef HAVE_MODULE_IMPORT_NS_UNQUOTED
#undef MODULE_IMPORT_NS
#define MODULE_IMPORT_NS(ns) MODULE_INFO(import_ns, ns)
#endif

#ifndef HAVE_SYSTEM_DFL_WQ
#define system_dfl_wq system_unbound_wq
#endif

/* VTPU_COMPAT_SEQNO64 goes into the operations of a fence that dma_fence_init64() makes. */
#ifdef HAVE_DMA_FENCE_INIT64
#define VTPU_COMPAT_SEQNO64
#else
#define VTPU_COMPAT_SEQNO64 .use_64bit_seqno = true,
#define dma_fence_init64 dma_fence_init
#endif

#ifndef HAVE_DMA_FENCE_CHECK_AND_SIGNAL
/* Returns whether the fence had signalled before. */
static inline bool dma_fence_check_and_signal(struct dma_fence *fence)
{
	return dma_fence_signal(fence);
}
#endif

/* The timeline point at which a sync_file is to be exported or imported, or 0. */
#ifdef HAVE_DRM_SYNCOBJ_HANDLE_POINT
#define vtpu_compat_handle_point(args) ((args)->point)
#else
#define vtpu_compat_handle_point(...) 0
#define DRM_SYNCOBJ_HANDLE_TO_FD_FLAGS_TIMELINE BIT(1)
#define DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_TIMELINE BIT(1)
#endif

#ifndef HAVE_DRM_DEV_WEDGED_EVENT
#define DRM_WEDGE_RECOVERY_NONE		BIT(0)
#define DRM_WEDGE_RECOVERY_REBIND	BIT(1)
#define DRM_WEDGE_RECOVERY_BUS_RESET	BIT(2)

static inline void drm_dev_wedged_event(struct drm_device *drm, unsigned long methods, void *task)
{
}
#elif !defined(HAVE_DRM_WEDGE_TASK_INFO)
#define drm_dev_wedged_event(drm, methods, ...) drm_dev_wedged_event(drm, methods)
#endif

#ifdef HAVE_DMEM_CGROUP
#include <linux/cgroup_dmem.h>
#else
struct dmem_cgroup_pool_state;
struct dmem_cgroup_region;

static inline int dmem_cgroup_try_charge(struct dmem_cgroup_region *region, u64 size,
					 struct dmem_cgroup_pool_state **pool,
					 struct dmem_cgroup_pool_state **limit_pool)
{
	*pool = NULL;
	return 0;
}

static inline void dmem_cgroup_uncharge(struct dmem_cgroup_pool_state *pool, u64 size)
{
}
#endif

/* Gives a region that cannot be reclaimed from, an error, or NULL if there is no dmem cgroup. */
static inline struct dmem_cgroup_region *vtpu_compat_register_dmem(struct drm_device *drm,
								   const char *name, u64 size)
{
#if defined(HAVE_DMEM_CGROUP_INIT)
	return drmm_cgroup_register_region(drm, name, &(struct dmem_cgroup_init) { .size = size });
#elif defined(HAVE_DMEM_CGROUP)
	return drmm_cgroup_register_region(drm, name, size);
#else
	return NULL;
#endif
}

/* Starts a scheduler with one run queue and no timeout. */
static inline int vtpu_compat_sched_init(struct drm_gpu_scheduler *sched,
					 const struct drm_sched_backend_ops *ops,
					 struct workqueue_struct *wq, u32 credits,
					 struct device *dev)
{
#ifdef HAVE_DRM_SCHED_INIT_ARGS
	const struct drm_sched_init_args args = {
		.ops = ops,
		.submit_wq = wq,
		.num_rqs = 1,
		.credit_limit = credits,
		.timeout = MAX_SCHEDULE_TIMEOUT,
		.name = "vtpu",
		.dev = dev,
	};

	return drm_sched_init(sched, &args);
#else
	return drm_sched_init(sched, ops, wq, 1, credits, 0, MAX_SCHEDULE_TIMEOUT, NULL, NULL,
			      "vtpu", dev);
#endif
}

/* Initialises a job that costs one credit. */
static inline int vtpu_compat_sched_job_init(struct drm_sched_job *job,
					     struct drm_sched_entity *entity, u64 client_id)
{
#ifdef HAVE_DRM_SCHED_JOB_CLIENT_ID
	return drm_sched_job_init(job, entity, 1, NULL, client_id);
#else
	return drm_sched_job_init(job, entity, 1, NULL);
#endif
}

#endif
