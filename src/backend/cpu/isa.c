#include "backend/cpu/isa.h"

#include "backend/cpu/onednn.h"

#include <stdatomic.h>

enum isa cpu_isa(void)
{
    static atomic_int known = -1;

    if (known < 0)
        known = onednn_uses(dnnl_cpu_isa_avx512_core) ? ISA_AVX512
                : onednn_uses(dnnl_cpu_isa_avx2)      ? ISA_AVX2
                                                      : ISA_PLAIN;
    return (enum isa)known;
}
