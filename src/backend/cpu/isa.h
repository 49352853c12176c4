/* The files of isa/ are compiled once for each instruction set, and the processor's is chosen at
 * run time. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_ISA_H
#define STINT_BACKEND_CPU_ISA_H

enum isa {
    ISA_PLAIN,
    ISA_AVX2,
    ISA_AVX512
};

/* The best that oneDNN uses, so ONEDNN_MAX_CPU_ISA lowers it. */
enum isa cpu_isa(void);

/* Declares each set's form of a function or object, and gives the processor's. */
#define ISA_DECLARE(type, name) extern type name##_plain, name##_avx2, name##_avx512
#ifdef __x86_64__
#define ISA_CHOSEN(name)                                                                           \
    (*(cpu_isa() == ISA_AVX512 ? &name##_avx512                                                    \
       : cpu_isa() == ISA_AVX2 ? &name##_avx2                                                      \
                               : &name##_plain))
#else
#define ISA_CHOSEN(name) name##_plain
#endif

/* Within isa/, where the build defines ISA and VECTOR_WIDTH: the name of this set's form. */
#define ISA_NAMED(name) ISA_EXPANDED(name, ISA)
#define ISA_EXPANDED(name, isa) ISA_JOINED(name, isa)
#define ISA_JOINED(name, isa) name##_##isa

#endif
