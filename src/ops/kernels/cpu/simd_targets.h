#pragma once

// Include this before any Highway header. What remains is AVX-512, AVX2, NEON and the baseline: the other variants
// add nothing to fp32 arithmetic, and vectors without a size cannot form the arrays of a register tile.
#define BURNISH_UNUSED_TARGETS (HWY_AVX10_2 | HWY_AVX3_DL | HWY_SSE4 | HWY_SSSE3 | HWY_ALL_SVE | HWY_RVV)

// A file that multiplies in bf16 defines this first, and is also compiled for the processors that can.
#ifdef BURNISH_SIMD_BF16
#define HWY_DISABLED_TARGETS BURNISH_UNUSED_TARGETS
#else
#define HWY_DISABLED_TARGETS (BURNISH_UNUSED_TARGETS | HWY_AVX3_SPR | HWY_AVX3_ZEN4 | HWY_NEON_BF16)
#endif
