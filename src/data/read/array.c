#include "data/read/array.h"

#include "base/file.h"
#include "base/memory.h"
#include "data/read/linked.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* HDF5 finds a chunk's address by walking through all the chunks before it. */
    MAX_LOCATED_CHUNKS = 2048,
    MAX_LOCATED_BOX_CHUNKS = 16,
    /* Rows that lie across a contiguous dataset take a read for each of their values. */
    ACROSS_GRAIN = 4096,
    MAX_LISTED_FIELDS = 8
};

#define MAX_VALUES 0x1p56

static int describe_extents(struct array *array, hid_t dataset, bool may_be_single,
                            struct error *error)
{
    const hid_t space = H5Dget_space(dataset);
    hsize_t extents[H5S_MAX_RANK];
    double values = 1;

    array->rank = H5Sget_simple_extent_dims(space, extents, NULL);
    if (may_be_single && H5Sget_simple_extent_type(space) == H5S_SCALAR)
        extents[array->rank++] = 1;
    h5_close(space);
    if (array->rank < 1)
        return error_input(error, "is a single value, not one for each sample");
    if (array->rank > ARRAY_MAX_RANK)
        return error_input(error, "has %d axes, and the limit is %d", array->rank, ARRAY_MAX_RANK);

    for (int axis = 0; axis < array->rank; axis++) {
        array->extents[axis] = (int64_t)extents[axis];
        values *= (double)MAX_OF(extents[axis], 1);
    }
    return values > MAX_VALUES ? error_input(error, "is too large to be real") : 0;
}

static bool is_half(hid_t type)
{
    size_t sign;
    size_t exponent;
    size_t exponent_bits;
    size_t fraction;
    size_t fraction_bits;

    return H5Tget_class(type) == H5T_FLOAT && H5Tget_size(type) == 2 &&
           H5Tget_fields(type, &sign, &exponent, &exponent_bits, &fraction, &fraction_bits) >= 0 &&
           exponent_bits == 5 && fraction_bits == 10 && H5Tget_ebias(type) == 15;
}

bool array_describe_number(struct number_format *format, hid_t stored)
{
    const hid_t natives[] = {
        [NUMBER_U8] = H5T_NATIVE_UINT8,   [NUMBER_U16] = H5T_NATIVE_UINT16,
        [NUMBER_U32] = H5T_NATIVE_UINT32, [NUMBER_U64] = H5T_NATIVE_UINT64,
        [NUMBER_I8] = H5T_NATIVE_INT8,    [NUMBER_I16] = H5T_NATIVE_INT16,
        [NUMBER_I32] = H5T_NATIVE_INT32,  [NUMBER_I64] = H5T_NATIVE_INT64,
        [NUMBER_F32] = H5T_NATIVE_FLOAT,  [NUMBER_F64] = H5T_NATIVE_DOUBLE,
    };
    const H5T_order_t order = H5Tget_order(H5T_NATIVE_INT);
    const hid_t type = H5Tcopy(stored);
    bool found = false;

    format->swapped = H5Tget_size(type) > 1 && H5Tget_order(type) != order;
    H5Tset_order(type, order);
    for (size_t i = 0; i < COUNT_OF(natives) && !found; i++) {
        format->type = (enum number_type)i;
        found = i == NUMBER_F16 ? is_half(type) : H5Tequal(type, natives[i]) > 0;
    }
    h5_close(type);
    return found;
}

static int refuse_type(hid_t type, struct error *error)
{
    const H5T_class_t kind = H5Tget_class(type);
    const int fields = kind == H5T_COMPOUND ? H5Tget_nmembers(type) : 0;

    if (kind != H5T_COMPOUND)
        return error_input(error, "holds %s; store it as a plain array of numbers",
                           kind == H5T_VLEN        ? "lists of varying length"
                           : kind == H5T_REFERENCE ? "references, as a MATLAB cell array does"
                           : kind == H5T_ARRAY     ? "a type that is itself an array"
                                                   : "neither numbers nor text");

    error_describe(error, STINT_BAD_INPUT, "holds records or complex numbers, with the fields");
    for (int i = 0; i < MIN_OF(fields, MAX_LISTED_FIELDS); i++) {
        char *name = H5Tget_member_name(type, (unsigned)i);

        error_append(error, "%s %.60s", i > 0 ? "," : "", name ? name : "");
        H5free_memory(name);
    }
    error_append(error, "%s; store the fields as plain arrays of numbers",
                 fields > MAX_LISTED_FIELDS ? " and more" : "");
    return -1;
}

static int describe_type(struct array *array, hid_t dataset, struct error *error)
{
    const hid_t stored = H5Dget_type(dataset);
    const hid_t type = H5Tget_class(stored) == H5T_ENUM ? H5Tget_super(stored) : H5Tcopy(stored);
    const H5T_class_t kind = H5Tget_class(type);
    int result = 0;

    if (kind == H5T_STRING) {
        array->text = true;
    } else if (kind == H5T_BITFIELD && H5Tget_size(type) == 1) {
        array->format.type = NUMBER_U8; /* PyTables' booleans */
    } else if (kind != H5T_INTEGER && kind != H5T_FLOAT) {
        result = refuse_type(type, error);
    } else if (!array_describe_number(&array->format, type)) {
        array->format = (struct number_format){.type = NUMBER_F64};
        array->widened = true;
    }

    array->filters.value_bytes = H5Tget_size(type);
    h5_close(type);
    h5_close(stored);
    return result;
}

/* The filters that users meet, by their numbers in the HDF Group's register. */
static int refuse_filter(int id, const char *stored_name, struct error *error)
{
    static const struct {
        int id;
        const char *name;
    } usual[] = {
        {307, "bzip2"}, {32008, "bitshuffle"}, {32013, "ZFP"}, {32017, "SZ"}, {32026, "Blosc2"},
    };
    const char *name = stored_name[0] ? stored_name : "unnamed";
    const char *searched = getenv("HDF5_PLUGIN_PATH");

    for (size_t i = 0; i < COUNT_OF(usual); i++)
        name = usual[i].id == id ? usual[i].name : name;

    error_describe(error, STINT_BAD_INPUT,
                   "is compressed with filter %d (%.*s), for which HDF5 finds no plugin", id,
                   (int)strcspn(name, ";"), name);
    if (searched)
        error_append(error, " that it can load in %s", searched);
    error_append(error, "; set HDF5_PLUGIN_PATH to a folder that has one, such as Python's "
                        "hdf5plugin.PLUGIN_PATH, or save the data with gzip, LZF, Blosc, LZ4, "
                        "Zstandard or no compression");
    return -1;
}

static int describe_chunks(struct array *array, hid_t creation, bool has_user_block,
                           struct error *error)
{
    hsize_t chunk[ARRAY_MAX_RANK];
    unsigned options = 0;

    if (H5Pget_chunk(creation, array->rank, chunk) != array->rank)
        return error_input(error, "is damaged");
    for (int axis = 0; axis < array->rank; axis++)
        array->chunk[axis] = (int64_t)MAX_OF(chunk[axis], 1);

    const int filter_count = H5Pget_nfilters(creation);
    H5Pget_chunk_opts(creation, &options);
    bool known = filter_count <= MAX_FILTERS && options == 0;

    for (int i = 0; i < filter_count; i++) {
        char name[32] = "";
        const int id = H5Pget_filter2(creation, i, NULL, NULL, NULL, sizeof name, name, NULL);

        if (!filter_is_known(id) && H5Zfilter_avail(id) <= 0)
            return refuse_filter(id, name, error);
        known = known && filter_is_known(id);
        if (i < MAX_FILTERS)
            array->filters.ids[array->filters.count++] = id;
    }

    /* Versions of HDF5 disagree on whether a chunk's address counts the user block. */
    if (known && array_chunks(array) <= MAX_LOCATED_CHUNKS && !has_user_block)
        array->route = ROUTE_LOCATED;
    else if (known && filter_count > 0)
        array->route = ROUTE_RAW_CHUNKS;
    return 0;
}

static bool has_user_block(hid_t file)
{
    const hid_t creation = H5Fget_create_plist(file);
    hsize_t bytes = 0;

    H5Pget_userblock(creation, &bytes);
    h5_close(creation);
    return bytes > 0;
}

static int describe_storage(struct array *array, hid_t file, hid_t dataset, struct error *error)
{
    const hid_t creation = H5Dget_create_plist(dataset);
    const H5D_layout_t layout = H5Pget_layout(creation);
    const haddr_t address = layout == H5D_CONTIGUOUS ? H5Dget_offset(dataset) : HADDR_UNDEF;
    struct path home = {""};
    struct path holder = {""};
    int result = 0;

    H5Fget_name(file, home.text, sizeof home.text);
    H5Fget_name(dataset, holder.text, sizeof holder.text);
    array->elsewhere = layout == H5D_VIRTUAL || H5Pget_external_count(creation) > 0 ||
                       strcmp(home.text, holder.text) != 0;
    array->route = ROUTE_THROUGH_HDF5;

    if (layout == H5D_CHUNKED) {
        result = describe_chunks(array, creation, has_user_block(file), error);
    } else if (layout == H5D_VIRTUAL) {
        result = linked_check_sources(dataset, error);
    } else if (address != HADDR_UNDEF && H5Dget_storage_size(dataset) > 0) {
        array->route = ROUTE_CONTIGUOUS;
        array->address = (int64_t)address;
    }

    if (array->elsewhere && array->route == ROUTE_LOCATED && array->filters.count > 0)
        array->route = ROUTE_RAW_CHUNKS;
    if (array->text || array->widened || (array->elsewhere && array->route != ROUTE_RAW_CHUNKS))
        array->route = ROUTE_THROUGH_HDF5;
    h5_close(creation);
    return result;
}

bool array_explain_unopened(hid_t file, const char *path, const char *name, struct error *error)
{
    const hid_t object = H5Oopen(file, name, H5P_DEFAULT);

    h5_close(object);
    if (object >= 0 || H5Lexists(file, name, H5P_DEFAULT) <= 0)
        return false;

    if (!h5_exists(file, name))
        error_describe(error, STINT_BAD_INPUT,
                       "%s: %s is a link to something that is gone; put that back", path, name);
    else
        error_describe(
            error, STINT_BAD_INPUT,
            "%s: %s is damaged, or in a newer format than this stint's HDF5 %d.%d reads; "
            "save it without libver='latest', or build stint with a newer HDF5",
            path, name, H5_VERS_MAJOR, H5_VERS_MINOR);
    return true;
}

static int describe(struct array *array, hid_t file, const char *path, const char *name,
                    bool may_be_single, struct error *error)
{
    const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    int result = 0;

    *array = (struct array){0};
    if (dataset < 0 && array_explain_unopened(file, path, name, error))
        return -1;
    if (dataset < 0)
        return error_input(error, "%s: %s is missing, or not a dataset", path, name);

    if (describe_extents(array, dataset, may_be_single, error) < 0 ||
        describe_type(array, dataset, error) < 0 ||
        describe_storage(array, file, dataset, error) < 0) {
        error_prepend(error, "%s: %s ", path, name);
        result = -1;
    }
    h5_close(dataset);
    return result;
}

int array_describe(struct array *array, hid_t file, const char *path, const char *name,
                   struct error *error)
{
    return describe(array, file, path, name, false, error);
}

int array_describe_any(struct array *array, hid_t file, const char *path, const char *name,
                       struct error *error)
{
    return describe(array, file, path, name, true, error);
}

int64_t array_chunks(const struct array *array)
{
    int64_t chunks = array->chunk[0] > 0;

    for (int axis = 0; chunks > 0 && axis < array->rank; axis++)
        chunks *= DIVIDE_UP(array->extents[axis], array->chunk[axis]);
    return chunks;
}

void array_prepare_for_boxes(struct array *array)
{
    const bool is_plain = array->filters.count == 0 && !array->widened;

    if (array_chunks(array) > MAX_LOCATED_BOX_CHUNKS && (array->route == ROUTE_LOCATED || is_plain))
        array->route = ROUTE_RAW_CHUNKS;
}

int64_t array_row_values(const struct array *array)
{
    int64_t values = 1;

    for (int axis = 0; axis < array->rank; axis++)
        values *= axis == array->row_axis ? 1 : array->extents[axis];
    return values;
}

int64_t array_grain(const struct array *array)
{
    const int64_t chunk_rows = array->chunk[array->row_axis];
    bool rows_are_whole = array->row_axis == 0 && array->filters.count == 0;

    if (chunk_rows == 0)
        return array->row_axis == 0 || array_row_values(array) == 1 ? 1 : ACROSS_GRAIN;

    for (int axis = 1; axis < array->rank; axis++)
        rows_are_whole = rows_are_whole && array->chunk[axis] >= array->extents[axis];
    return rows_are_whole ? 1 : chunk_rows;
}
