// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What lies between a device and host memory. */

#include <linux/iommu.h>

#include "vtpu_dma.h"

/* Whether an IOMMU translates the device's addresses, so that neighbouring pages may lie apart. */
bool vtpu_dma_is_translated(struct device *dev)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);

	return domain && domain->type != IOMMU_DOMAIN_IDENTITY;
}
