/* What the report takes from samples.h5: sample predictions, with their pictures inline. */
#include "track/report/parts.h"

#include "data/image/codec.h"
#include "store/run/samples.h"

#include <stdlib.h>
#include <string.h>

#define URI_PREFIX "data:image/png;base64,"

enum {
    MAX_PIXEL_BYTES = 1200000 /* of one run */
};

static json_t *data_uri(const uint8_t *bytes, size_t size, struct error *error)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = memory_allocate(sizeof URI_PREFIX + 4 * DIVIDE_UP(size, 3), 1, error);

    if (!text)
        return NULL;

    char *next = stpcpy(text, URI_PREFIX);
    for (size_t at = 0; at < size; at += 3) {
        const size_t present = MIN_OF(3, size - at);
        uint32_t group = 0;

        for (size_t i = 0; i < present; i++)
            group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            *next++ = i <= present ? digits[(group >> (18 - 6 * i)) & 63] : '=';
    }

    json_t *uri = json_string(text);
    free(text);
    return uri;
}

static size_t picture_bytes(const struct sample_sheet *sheet)
{
    return (size_t)sheet->height * (size_t)sheet->width * (size_t)sheet->channels;
}

static json_t *encode_picture(const struct sample_sheet *sheet, size_t index, struct error *error)
{
    const struct image image = {sheet->pixels + index * picture_bytes(sheet), sheet->height,
                                sheet->width, sheet->channels};
    struct byte_buffer buffer = {0};
    size_t size;
    json_t *uri = codec_png.encode(&image, 0, &buffer, &size, error) < 0
                      ? NULL
                      : data_uri(buffer.bytes, size, error);

    free(buffer.bytes);
    return uri;
}

static int add_sample(json_t *list, const struct sample_sheet *sheet, size_t index,
                      struct error *error)
{
    const struct sample_prediction *sample = &sheet->predictions[index];
    json_t *picture = sheet->pixels ? encode_picture(sheet, index, error) : NULL;

    if (sheet->pixels && !picture)
        return -1;

    json_t *described = json_pack(
        "{s:I, s:s, s:s, s:s, s:o?, s:b, s:o?}", "index", (json_int_t)sample->index, "name",
        sample->name, "truth", sample->truth, "predicted", sample->predicted, "probability",
        json_real(sample->probability), "wrong", sample->wrong, "image", picture);
    if (json_array_append_new(list, described) < 0)
        return error_input(error, "a sample's name or label is not UTF-8 text");
    return 0;
}

int report_add_samples(json_t *run, const struct folder *folder, struct error *error)
{
    struct samples samples = {0};
    int result = samples_read(&samples, folder_file(folder, FOLDER_SAMPLES).text, error);

    for (size_t i = 0; result == 0 && i < samples.count; i++) {
        const struct sample_sheet *sheet = &samples.sheets[i];
        const size_t room = MAX_PIXEL_BYTES / samples.count / MAX_OF(picture_bytes(sheet), 1);
        json_t *list = json_array();

        for (size_t index = 0; result == 0 && index < MIN_OF(sheet->count, MAX_OF(room, 1));
             index++)
            result = add_sample(list, sheet, index, error);
        json_array_append_new(json_object_get(run, "samples"),
                              json_pack("{s:s, s:I, s:b, s:o}", "name", sheet->name, "step",
                                        (json_int_t)samples.step, "panels", sheet->has_panels,
                                        "samples", list));
    }
    samples_clear(&samples);
    return result;
}
