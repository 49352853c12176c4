#include "backend/cpu/winograd/cell.h"

#include "backend/cpu/kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#define NAMED(name) name##_avx512
#define TARGET __attribute__((target("avx512f")))
#define WIDTH 16
#define MAX_ROWS 16
#define PAIRED_ROWS 12
#define MULTIPLY_ADD _mm512_fmadd_ps
#include "backend/cpu/winograd/cell_strips.h"

#define NAMED(name) name##_avx2
#define TARGET AVX2
#define WIDTH 8
#define MAX_ROWS 6
#define PAIRED_ROWS 0
#define MULTIPLY_ADD _mm256_fmadd_ps
#include "backend/cpu/winograd/cell_strips.h"
#endif

#define NAMED(name) name##_plain
#define TARGET
#define WIDTH 4
#define MAX_ROWS 4
#define PAIRED_ROWS 0
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#include "backend/cpu/winograd/cell_strips.h"

void cell_multiply(struct cell_product *product)
{
#ifdef __x86_64__
    if (cpu_isa() == ISA_AVX512)
        multiply_avx512(product);
    else if (cpu_isa() == ISA_AVX2)
        multiply_avx2(product);
    else
#endif
        multiply_plain(product);
}
