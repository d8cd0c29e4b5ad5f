/* SPDX-License-Identifier: MIT */
/* The chip's pointers into guest memory, and whether it may still use them. */
#ifndef VTPU_DMA_H
#define VTPU_DMA_H

typedef struct VtpuDma VtpuDma;

/* on_revoke is called when some references have just been revoked. */
VtpuDma *vtpu_dma_new(AddressSpace *as, void (*on_revoke)(void *opaque),
                      void *opaque);
/* No reference may be left. */
void vtpu_dma_free(VtpuDma *dma);

/* As map, unmap and is_revoked of struct vtpu_chip_shell. */
void *vtpu_dma_map(VtpuDma *dma, hwaddr address, uint64_t *size, bool write,
                   void **out_reference);
void vtpu_dma_unmap(VtpuDma *dma, void *reference);
bool vtpu_dma_is_revoked(void *reference);

/* While the references are idle none is checked, and afterwards all are. */
void vtpu_dma_set_idle(VtpuDma *dma, bool idle);

/* Checks a few references, in turn. Call it now and then. */
void vtpu_dma_sweep(VtpuDma *dma);

#endif
