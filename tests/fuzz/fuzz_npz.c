/* NumPy's archives. */
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const struct source_options options = {0};

    fuzz_source(&npz_source, &options, bytes, size);
    return 0;
}
