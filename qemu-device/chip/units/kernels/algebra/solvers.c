/* SPDX-License-Identifier: MIT */
#include "chip/units/kernels/algebra/solvers.h"

const struct unit_algebra FOR_THIS_TYPE(unit_algebra) = {{
    [VTPU_AOP_FFT] = SOLVER(fft),
    [VTPU_AOP_RFFT] = SOLVER(rfft),
    [VTPU_AOP_IRFFT] = SOLVER(irfft),
    [VTPU_AOP_CHOLESKY] = SOLVER(cholesky),
    [VTPU_AOP_LU] = SOLVER(lu),
    [VTPU_AOP_SUBSTITUTE] = SOLVER(substitute),
    [VTPU_AOP_QR] = SOLVER(qr),
    [VTPU_AOP_REFLECT] = SOLVER(reflect),
    [VTPU_AOP_TRIDIAGONALIZE] = SOLVER(tridiagonalize),
    [VTPU_AOP_CONVOLVE] = SOLVER(convolve),
    [VTPU_AOP_BISECT] = SOLVER(bisect),
#if REAL_BITS == 64
    [VTPU_AOP_DIAGONALIZE] = SOLVER(diagonalize),
    [VTPU_AOP_SECULAR] = SOLVER(secular),
#endif
}};
