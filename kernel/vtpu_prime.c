// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Sharing buffers as dma-bufs.
 *
 * An imported buffer keeps its attachment to itself, and not in &drm_gem_object.import_attach:
 * an unplug must detach while the buffer lives on, and the DRM core expects that field to last.
 */

#include <linux/dma-buf.h>
#include <linux/module.h>

#include <drm/drm_drv.h>
#include <drm/drm_prime.h>

#include "vtpu_device.h"
#include "vtpu_dma.h"
#include "vtpu_gem.h"
#include "vtpu_prime.h"

static int vtpu_prime_attach(struct dma_buf *dma_buf, struct dma_buf_attachment *attachment)
{
	/* No other device can reach HBM. Its own chip imports it without attaching. */
	if (to_vtpu_bo(dma_buf->priv)->kind != VTPU_BO_HOST)
		return -EOPNOTSUPP;

	return vtpu_dma_may_bounce(attachment->dev) ? -EOPNOTSUPP : 0;
}

static const struct dma_buf_ops vtpu_dma_buf_ops = {
	.attach = vtpu_prime_attach,
	.map_dma_buf = drm_gem_map_dma_buf,
	.unmap_dma_buf = drm_gem_unmap_dma_buf,
	.release = drm_gem_dmabuf_release,
	.mmap = drm_gem_dmabuf_mmap,
};

struct dma_buf *vtpu_prime_export(struct drm_gem_object *obj, int flags)
{
	struct vtpu_bo *bo = to_vtpu_bo(obj);
	DEFINE_DMA_BUF_EXPORT_INFO(info);

	if (bo->kind == VTPU_BO_USER)
		return ERR_PTR(-EOPNOTSUPP);

	if (bo->kind == VTPU_BO_IMPORTED) {
		get_dma_buf(bo->source);
		return bo->source;
	}

	info.ops = &vtpu_dma_buf_ops;
	info.size = obj->size;
	info.flags = flags;
	info.priv = obj;
	info.resv = obj->resv;
	return drm_gem_dmabuf_export(obj->dev, &info);
}

static int vtpu_prime_attach_source(struct vtpu_bo *bo)
{
	struct dma_buf_attachment *attachment;
	struct sg_table *sgt;

	attachment = dma_buf_attach(bo->source, bo->base.dev->dev);
	if (IS_ERR(attachment))
		return PTR_ERR(attachment);

	sgt = dma_buf_map_attachment_unlocked(attachment, DMA_BIDIRECTIONAL);
	if (IS_ERR(sgt)) {
		dma_buf_detach(bo->source, attachment);
		return PTR_ERR(sgt);
	}

	bo->attachment = attachment;
	return vtpu_bo_adopt_dma(bo, sgt);
}

struct drm_gem_object *vtpu_prime_import(struct drm_device *drm, struct dma_buf *dma_buf)
{
	struct vtpu_bo *bo;
	int idx, ret = -ENODEV;

	if (dma_buf->ops == &vtpu_dma_buf_ops) {
		struct drm_gem_object *obj = dma_buf->priv;

		if (obj->dev == drm) {
			drm_gem_object_get(obj);
			return obj;
		}
	}

	if (!dma_buf->size || !PAGE_ALIGNED(dma_buf->size))
		return ERR_PTR(-EINVAL);
	if (to_vtpu_device(drm)->may_bounce)
		return ERR_PTR(-EOPNOTSUPP);

	bo = vtpu_bo_alloc(to_vtpu_device(drm), VTPU_BO_IMPORTED, dma_buf->size);
	if (IS_ERR(bo))
		return ERR_CAST(bo);

	get_dma_buf(dma_buf);
	bo->source = dma_buf;

	if (drm_dev_enter(drm, &idx)) {
		ret = vtpu_prime_attach_source(bo);
		drm_dev_exit(idx);
	}
	if (ret) {
		vtpu_bo_put(bo);
		return ERR_PTR(ret);
	}
	return &bo->base;
}

/* Undoes an import's DMA mapping. */
void vtpu_prime_detach(struct vtpu_bo *bo)
{
	dma_buf_unmap_attachment_unlocked(bo->attachment, bo->sgt, DMA_BIDIRECTIONAL);
	dma_buf_detach(bo->source, bo->attachment);
	bo->attachment = NULL;
}

/* Undoes the rest of an import. */
void vtpu_prime_release(struct vtpu_bo *bo)
{
	dma_buf_put(bo->source);
}
