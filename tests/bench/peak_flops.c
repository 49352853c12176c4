/* Prints the fp32 operations per second that all the cores reach together with nothing but fused
 * multiply-adds on the widest vectors. The benchmark builds it, and holds training
 * against that. */
#include <omp.h>
#include <stdio.h>

enum {
    CHAINS = 12, /* enough to hide the latency, and few enough for the registers */
    TURNS = 20000000,
    TRIALS = 5
};

#define SPIN(name, lanes, instructions)                                                            \
    instructions static double name(void)                                                          \
    {                                                                                              \
        typedef float vector __attribute__((vector_size((lanes) * sizeof(float))));                \
        volatile float seed = 0.5F;                                                                \
        const vector factor = (vector){0} + seed;                                                  \
        vector sums[CHAINS];                                                                       \
                                                                                                   \
        for (int chain = 0; chain < CHAINS; chain++)                                               \
            sums[chain] = factor + (float)chain;                                                   \
        for (int turn = 0; turn < TURNS; turn++) {                                                 \
            _Pragma("GCC unroll 12") for (int chain = 0; chain < CHAINS; chain++) sums[chain] =    \
                sums[chain] * factor + factor;                                                     \
        }                                                                                          \
        for (int chain = 0; chain < CHAINS; chain++)                                               \
            seed += sums[chain][0] + sums[chain][(lanes)-1];                                       \
        return 2.0 * (lanes)*CHAINS * TURNS;                                                       \
    }

SPIN(spin_narrow, 4, )
#ifdef __x86_64__
SPIN(spin_avx2, 8, __attribute__((target("avx2,fma"))))
SPIN(spin_avx512, 16, __attribute__((target("avx512f"))))
#endif

static double spin(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return spin_avx512();
    if (__builtin_cpu_supports("fma"))
        return spin_avx2();
#endif
    return spin_narrow();
}

int main(void)
{
    double peak = 0;

    for (int trial = 0; trial < TRIALS; trial++) {
        const double began = omp_get_wtime();
        double operations = 0;

#pragma omp parallel reduction(+ : operations)
        operations += spin();

        const double rate = operations / (omp_get_wtime() - began);
        peak = rate > peak ? rate : peak;
    }
    printf("%.0f\n", peak);
    return 0;
}
