# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Builds the driver outside the kernel tree: make -C KDIR M=$PWD

export CONFIG_DRM_ACCEL_VTPU := m
# In a kernel with KCOV, the fuzzer follows the driver even if nothing else is instrumented.
export KCOV_INSTRUMENT := y

subdir-ccflags-y := -I$(src)/uapi
obj-m := kernel/
