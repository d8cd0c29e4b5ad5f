/* SPDX-License-Identifier: MIT */
/* The kernel of each of the algebra unit's instructions. isa.h says what its matrices are. */
#ifndef VTPU_CHIP_UNITS_KERNELS_ALGEBRA_SOLVERS_H
#define VTPU_CHIP_UNITS_KERNELS_ALGEBRA_SOLVERS_H

#include "chip/units/kernels/algebra/lines.h"

#define SOLVER(name) FOR_THIS_TYPE(unit_solve_##name)

unit_solver SOLVER(fft), SOLVER(rfft), SOLVER(irfft), SOLVER(convolve); /* fourier.c */
unit_solver SOLVER(cholesky), SOLVER(lu), SOLVER(substitute);           /* elimination.c */
unit_solver SOLVER(qr), SOLVER(reflect), SOLVER(tridiagonalize);        /* reflections.c */
unit_solver SOLVER(bisect), SOLVER(diagonalize), SOLVER(secular);       /* eigenvalues.c */

#endif
