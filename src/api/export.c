#include "api/export.h"

#include "base/text.h"
#include "store/checkpoint.h"
#include "store/safetensors.h"

#include <unistd.h>

/* No file that a run or a data set keeps has this ending. */
#define SUFFIX ".safetensors"

static int check_output(const char *output, struct error *error)
{
    const struct path folder = path_folder(output);
    bool newer;

    if (file_is_folder(output))
        return error_input(error, "%s is a folder; name a file, such as model" SUFFIX, output);
    if (!text_ends_with(output, SUFFIX))
        return error_input(error, "%s does not end in " SUFFIX "; give the export such a name",
                           output);
    if (checkpoint_is_one(output, &newer))
        return error_input(error, "%s is a checkpoint; give the export another name", output);
    if (!file_is_folder(folder.text))
        return error_input(error, "there is no folder %s; make it first", folder.text);
    if (access(folder.text, W_OK) != 0)
        return error_input(error, "cannot write in %s: %m", folder.text);
    return 0;
}

int export_weights(const struct extract_options *options, const char *output,
                   struct extracted *extracted, struct error *error)
{
    struct state_dict dict = {0};
    int result = check_output(output, error);

    if (result == 0)
        result = extract(&dict, options, extracted, error);
    if (result == 0)
        result = safetensors_write(&dict, output, error);
    state_dict_clear(&dict);
    return result;
}
