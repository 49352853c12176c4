#include "data/read/foreign.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <string.h>

#define PACK_IT                                                                                    \
    "name one of its columns as the target, or make shards of the file with 'stint pack --target " \
    "COLUMN'"

static const struct foreign frame_index = {"a data frame's index", .is_array = true};
static const struct foreign frame_values = {"a pandas data frame", PACK_IT, .is_array = true};
static const struct foreign frame_block = {"some of the columns of a pandas data frame", PACK_IT,
                                           .is_array = true, .hides_data = true};
static const struct foreign frame_table = {"a pandas data frame", PACK_IT, .hides_data = true};
static const struct foreign records = {"a table of records", PACK_IT, .is_array = true};
static const struct foreign sparse = {
    "part of a sparse matrix",
    "save it as a dense array, with toarray() in Python or full() in MATLAB", .hides_data = true};
static const struct foreign matlab_object = {
    "a MATLAB object, such as a table, string, categorical or cell array",
    "save plain numbers, from table2array(), cell2mat() or double()", .hides_data = true};
static const struct foreign matlab_text = {"MATLAB text",
                                           .advice = "save plain numbers, as from grp2idx()"};
static const struct foreign matlab_empty = {"an empty MATLAB array",
                                            .advice = "save the data in it"};

static bool has_attribute(hid_t file, const char *object, const char *name)
{
    return H5Aexists_by_name(file, object, name, H5P_DEFAULT) > 0;
}

static bool is_sparse(hid_t file, const char *name)
{
    const hid_t group = H5Gopen2(file, name, H5P_DEFAULT);
    const bool found =
        group >= 0 && (H5Aexists(group, "MATLAB_sparse") > 0 ||
                       (h5_exists(group, "data") &&
                        ((h5_exists(group, "indices") && h5_exists(group, "indptr")) ||
                         (h5_exists(group, "row") && h5_exists(group, "col") &&
                          (h5_exists(group, "shape") || H5Aexists(group, "shape") > 0)))));

    h5_close(group);
    return found;
}

static H5T_class_t class_of(hid_t file, const char *name)
{
    const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    const hid_t type = dataset < 0 ? -1 : H5Dget_type(dataset);
    const H5T_class_t found = type < 0 ? H5T_NO_CLASS : H5Tget_class(type);

    h5_close(type);
    h5_close(dataset);
    return found;
}

static const struct foreign *find_matlab(hid_t file, const char *name)
{
    static const char *const numeric[] = {"double", "single", "int", "uint", "logical", "struct"};
    const hid_t attribute = H5Aopen_by_name(file, name, "MATLAB_class", H5P_DEFAULT, H5P_DEFAULT);
    const hid_t type = H5Aget_type(attribute);
    char word[64] = "double";

    if (H5Tis_variable_str(type) <= 0 && H5Aget_storage_size(attribute) < sizeof word)
        H5Aread(attribute, type, memset(word, 0, sizeof word));
    h5_close(type);
    h5_close(attribute);

    if (has_attribute(file, name, "MATLAB_empty"))
        return &matlab_empty;
    if (strcmp(word, "char") == 0)
        return &matlab_text;
    for (size_t i = 0; i < COUNT_OF(numeric); i++) {
        if (text_starts_with(word, numeric[i]) &&
            !has_attribute(file, name, "MATLAB_object_decode"))
            return NULL;
    }
    return &matlab_object;
}

bool foreign_is_in_frame(hid_t file, const char *name)
{
    return has_attribute(file, path_folder(name).text, "pandas_type") &&
           text_ends_with(name, "values");
}

static const struct foreign *find_pandas(hid_t file, const char *group, const char *name)
{
    struct path second;
    struct error ignored;

    if (class_of(file, name) == H5T_COMPOUND)
        return &frame_table;
    if (!foreign_is_in_frame(file, name))
        return &frame_index;
    return path_format(&second, &ignored, "%s/block1_values", group) == 0 &&
                   h5_exists(file, second.text)
               ? &frame_block
               : &frame_values;
}

const struct foreign *foreign_find(hid_t file, const char *name)
{
    const struct path group = path_folder(name);

    /* PyTables keeps a table's indexes in such a group. */
    if (strstr(name, "/_i_"))
        return &frame_index;
    if (has_attribute(file, name, "pandas_type"))
        return &frame_table;
    if (has_attribute(file, group.text, "pandas_type"))
        return find_pandas(file, group.text, name);
    if (is_sparse(file, name) || is_sparse(file, group.text))
        return &sparse;
    if (has_attribute(file, name, "MATLAB_class"))
        return find_matlab(file, name);
    return class_of(file, name) == H5T_COMPOUND ? &records : NULL;
}
