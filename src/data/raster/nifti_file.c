/* NIfTI-1 and NIfTI-2 files as rasters. nifticlib interprets the header, once it is known to be
 * sound. Its own reading of files is not used: that prints, and replaces each NaN by 0. */
#include "data/raster/stored.h"

#include "base/memory.h"
#include "data/pack/dense.h"

#include <math.h>
#include <nifti2_io.h>

enum {
    EXTENSION_FLAG_BYTES = 4 /* follow the header */
};

static const double MAX_OFFSET = 1e9; /* of the values in a file */
static const double MAX_LABEL_STEP = 0.05;

_Static_assert(sizeof(nifti_1_header) == 348 && sizeof(nifti_2_header) == 540, "as in files");

union header {
    nifti_1_header one;
    nifti_2_header two;
    char bytes[sizeof(nifti_2_header) + EXTENSION_FLAG_BYTES];
};

#define IS_FIRST_VERSION(header) ((header)->one.sizeof_hdr == (int)sizeof(nifti_1_header))
#define GET(header, field) (IS_FIRST_VERSION(header) ? (header)->one.field : (header)->two.field)
#define SET(header, field, value)                                                                  \
    (IS_FIRST_VERSION(header) ? (void)((header)->one.field = (value))                              \
                              : (void)((header)->two.field = (value)))

static const struct datatype {
    int code;
    enum number_type type;
    int channels;
} datatypes[] = {
    {DT_UINT8, NUMBER_U8, 1},    {DT_UINT16, NUMBER_U16, 1}, {DT_UINT32, NUMBER_U32, 1},
    {DT_UINT64, NUMBER_U64, 1},  {DT_INT8, NUMBER_I8, 1},    {DT_INT16, NUMBER_I16, 1},
    {DT_INT32, NUMBER_I32, 1},   {DT_INT64, NUMBER_I64, 1},  {DT_FLOAT32, NUMBER_F32, 1},
    {DT_FLOAT64, NUMBER_F64, 1}, {DT_RGB24, NUMBER_U8, 3},   {DT_RGBA32, NUMBER_U8, 4},
};

static int damaged(const char *path, struct error *error)
{
    return error_input(error, "%s has a damaged NIfTI header; copy or download it again", path);
}

/* The file begins with one of the two sizes. The header ends up in this machine's byte order. */
static int read_header(struct stream *stream, union header *header, bool *swapped,
                       struct error *error)
{
    const size_t least = sizeof header->one;

    if (dense_read(stream, header, least, error) < 0)
        return -1;

    *swapped = (uint32_t)header->one.sizeof_hdr > sizeof header->two;
    const uint32_t size =
        *swapped ? __builtin_bswap32(header->one.sizeof_hdr) : (uint32_t)header->one.sizeof_hdr;
    if (size != least && size != sizeof header->two)
        return damaged(stream->path, error);
    if (dense_read(stream, header->bytes + least, size - least, error) < 0)
        return -1;
    if (*swapped)
        swap_nifti_header(header, size == least ? 1 : 2);

    if (memcmp(GET(header, magic), size == least ? "n+1" : "n+2", 4) != 0)
        return error_input(error,
                           "%s is damaged, or is the header of a pair of .hdr and .img files; save "
                           "the volume as one .nii or .nii.gz file",
                           stream->path);

    const double offset = GET(header, vox_offset);
    if (GET(header, dim[0]) < 1 || GET(header, dim[0]) > 7 || !(offset >= 0 && offset < MAX_OFFSET))
        return damaged(stream->path, error);
    return 0;
}

static int describe(const struct raster_request *request, const union header *header,
                    struct stored_raster *stored, struct error *error)
{
    const struct datatype *datatype = datatypes;
    int64_t sides[3] = {1, 1, 1};

    while (datatype < datatypes + COUNT_OF(datatypes) && datatype->code != GET(header, datatype))
        datatype++;
    if (datatype == datatypes + COUNT_OF(datatypes))
        return error_input(error, "%s holds numbers of the type %s; save them as float32",
                           request->path, nifti_datatype_string(GET(header, datatype)));

    int64_t channels = datatype->channels;
    for (int axis = 1; axis <= GET(header, dim[0]); axis++) {
        const int64_t extent = GET(header, dim[axis]);

        if (axis <= 3)
            sides[3 - axis] = extent;
        else if (extent != 1 && channels != 1)
            return error_input(error,
                               "%s has more than one axis beyond x, y and z; save it with one, "
                               "which holds the channels",
                               request->path);
        else
            channels *= extent;
    }

    const int rank = sides[0] > 1 ? 3 : sides[1] > 1 ? 2 : 1;
    stored->layout.format = RASTER_NIFTI;
    stored->layout.rank = (uint8_t)MAX_OF(rank, request->hint.rank);
    stored->type = datatype->type;
    stored->is_picture = datatype->channels > 1;
    stored->has_alpha = datatype->channels == 4;
    memcpy(stored->layout.order, "CDHW", sizeof stored->layout.order);
    if (!stored->is_picture)
        strcpy(stored->order, "CDHW");
    return stored_set_size(stored, sides, channels, request->path, error);
}

/* As in nibabel, the sform comes before the qform. */
static int interpret(const union header *header, struct stored_raster *stored,
                     struct number_format *format, struct error *error)
{
    nifti_image *image = IS_FIRST_VERSION(header) ? nifti_convert_n1hdr2nim(header->one, NULL)
                                                  : nifti_convert_n2hdr2nim(header->two, NULL);

    if (!image)
        return error_failure(error, "out of memory for a NIfTI header");

    memcpy(stored->layout.affine, image->sform_code > 0 ? image->sto_xyz.m : image->qto_xyz.m,
           sizeof stored->layout.affine);
    *format = (struct number_format){
        .type = stored->type,
        .packed = !stored->is_picture && image->scl_slope != 0 &&
                  (image->scl_slope != 1 || image->scl_inter != 0),
        .scale = image->scl_slope,
        .offset = image->scl_inter,
    };
    nifti_image_free(image);

    stored->header_size = (size_t)header->one.sizeof_hdr;
    stored->header = memory_allocate(stored->header_size, 1, error);
    if (!stored->header)
        return -1;
    memcpy(stored->header, header, stored->header_size);
    return 0;
}

/* nibabel scales floats to fill an integer type, which leaves labels up to half a step off. */
static void round_labels(float *values, size_t count, double step)
{
    for (size_t i = 0; i < count; i++) {
        if (step > MAX_LABEL_STEP || fabsf(values[i] - rintf(values[i])) > 0.6 * step)
            return;
    }
    for (size_t i = 0; i < count; i++)
        values[i] = rintf(values[i]);
}

static int apply_scaling(struct stored_raster *stored, const struct number_format *format,
                         bool is_mask, struct error *error)
{
    const size_t count = stored_count(stored);
    float *scaled = memory_allocate(count, sizeof *scaled, error);

    if (!scaled)
        return -1;

    number_convert(format, stored->values, count, NUMBER_F32, scaled);
    if (is_mask && number_is_whole(format->type))
        round_labels(scaled, count, fabs(format->scale));
    free(stored->values);
    stored->values = scaled;
    return 0;
}

int nifti_file_read(const struct raster_request *request, struct stored_raster *stored,
                    struct error *error)
{
    struct stream stream = {0};
    union header header = {0};
    struct number_format format;
    bool swapped;
    int result = -1;

    if (stream_open(&stream, request->path, error) < 0 ||
        read_header(&stream, &header, &swapped, error) < 0 ||
        describe(request, &header, stored, error) < 0 ||
        interpret(&header, stored, &format, error) < 0)
        goto done;

    const int64_t start =
        MAX_OF((int64_t)GET(&header, vox_offset), header.one.sizeof_hdr + EXTENSION_FLAG_BYTES);
    if (request->wants_values &&
        (stream_seek(&stream, start, error) < 0 ||
         stored_read_values(stored, &stream, swapped, error) < 0 ||
         (format.packed && apply_scaling(stored, &format, request->is_mask, error) < 0)))
        goto done;

    stored->type = format.packed ? NUMBER_F32 : stored->type;
    result = 0;

done:
    stream_close(&stream);
    return result;
}

/* Keeps all that places the volume, and resets what described the input's values. */
int nifti_file_write(const struct stored_raster *stored, struct file_draft *draft,
                     struct error *error)
{
    const struct datatype *datatype = datatypes;
    union header header = {0};

    memcpy(&header, stored->header, MIN_OF(stored->header_size, sizeof header.two));
    const size_t size = IS_FIRST_VERSION(&header) ? sizeof header.one : sizeof header.two;
    if (size != stored->header_size)
        return damaged(draft->path.text, error);
    while (datatype->type != stored->type)
        datatype++;

    SET(&header, dim[0], stored->channels > 1 ? 4 : MIN_OF(GET(&header, dim[0]), 3));
    for (int axis = 1; axis <= 7; axis++)
        SET(&header, dim[axis],
            axis <= 3 ? stored->layout.sides[3 - axis] : (axis == 4 ? stored->channels : 1));
    SET(&header, datatype, datatype->code);
    SET(&header, bitpix, 8 * number_bytes(stored->type));
    SET(&header, vox_offset, size + EXTENSION_FLAG_BYTES);
    SET(&header, scl_slope, 1);
    SET(&header, scl_inter, 0);
    SET(&header, cal_min, 0);
    SET(&header, cal_max, 0);
    SET(&header, intent_code, NIFTI_INTENT_NONE);
    return stored_write_values(stored, &header, size + EXTENSION_FLAG_BYTES, draft, error);
}
