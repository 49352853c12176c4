/* Text tables. The first byte chooses the options. */
#include "support.h"

#include "base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const char *const columns[] = {NULL, "label", "1", "2-3", "a,b"};
    struct source_options options = {0};
    struct error error;

    if (size == 0)
        return 0;

    const char *target = columns[bytes[0] % COUNT_OF(columns)];
    const char *dropped = columns[bytes[0] / 45 % COUNT_OF(columns)];
    options.header = bytes[0] / 5 % 3;
    options.decimal_comma = bytes[0] / 15 % 3;
    fuzz_require(!target || names_add(&options.targets, target, &error) == 0);
    fuzz_require(!dropped || names_add(&options.dropped, dropped, &error) == 0);

    fuzz_source(&table_source, &options, bytes + 1, size - 1);
    names_clear(&options.targets);
    names_clear(&options.dropped);
    return 0;
}
