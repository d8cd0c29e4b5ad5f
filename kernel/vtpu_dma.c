// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What lies between a device and host memory. */

#include <linux/dma-mapping.h>
#include <linux/iommu.h>

#include "vtpu_dma.h"

/* Whether an IOMMU translates the device's addresses, so that neighbouring pages may lie apart. */
bool vtpu_dma_is_translated(struct device *dev)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);

	return domain && domain->type != IOMMU_DOMAIN_IDENTITY;
}

/*
 * Whether a mapping of whole pages may give the device a copy of them. A copy is no use for a
 * buffer that the CPU and the device share for long, with no point at which to synchronise.
 *
 * A device that may need swiotlb has its mappings limited to the size of its slots. Behind an IOMMU
 * only parts of pages are ever bounced.
 */
bool vtpu_dma_may_bounce(struct device *dev)
{
	return !vtpu_dma_is_translated(dev) && dma_max_mapping_size(dev) != SIZE_MAX;
}
