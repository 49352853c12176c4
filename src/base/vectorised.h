/* Marks a function whose loops the compiler is to vectorise for the processor that runs them. */
#ifndef STINT_BASE_VECTORISED_H
#define STINT_BASE_VECTORISED_H

/* A copy for each instruction set, of which the loader picks one. It does so before
 * ThreadSanitizer is ready. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

#endif
