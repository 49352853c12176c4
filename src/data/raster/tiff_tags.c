#include "data/raster/tiff_tags.h"

#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GEO_PIXEL_SCALE = 33550,
    GEO_TIE_POINTS = 33922,
    GEO_TRANSFORMATION = 34264,
    MAX_TAG_BYTES = 1 << 20,
    MAX_CALIBRATION_BYTES = 512
};

/* A header is these, and then each GeoTIFF tag as a count of values and the values. */
struct plain_tags {
    float resolution[2]; /* 0 if the file has none */
    uint32_t unit;
    uint32_t has_frames;                     /* ImageJ calls its pages times, not slices */
    char calibration[MAX_CALIBRATION_BYTES]; /* ImageJ's lines; "" for other files */
};

#define GEO_FIELD(tag, type)                                                                       \
    {                                                                                              \
        tag, TIFF_VARIABLE2, TIFF_VARIABLE2, type, FIELD_CUSTOM, true, true, (char *)"GeoTIFF"     \
    }

static const TIFFFieldInfo geo_fields[] = {
    GEO_FIELD(GEO_PIXEL_SCALE, TIFF_DOUBLE),
    GEO_FIELD(GEO_TIE_POINTS, TIFF_DOUBLE),
    GEO_FIELD(GEO_TRANSFORMATION, TIFF_DOUBLE),
    GEO_FIELD(34735, TIFF_SHORT), /* the keys, which name the coordinate system */
    GEO_FIELD(34736, TIFF_DOUBLE),
    GEO_FIELD(34737, TIFF_ASCII),
};

static _Thread_local char reason[256];

static PRINTF_LIKE(2, 0) void on_error(const char *module, const char *format, va_list arguments)
{
    (void)module;
    if (!reason[0])
        vsnprintf(reason, sizeof reason, format, arguments);
}

/* Handlers for one file came only with libtiff 4.5. */
static void set_handlers(void)
{
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(NULL);
}

void tiff_listen(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, set_handlers);
    reason[0] = '\0';
}

const char *tiff_reason(void)
{
    return reason[0] ? reason : "it ends too early";
}

const char *tiff_description(TIFF *tiff)
{
    const char *text = NULL;

    return TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &text) && text ? text : "";
}

bool tiff_is_imagej(const char *description)
{
    return text_starts_with(description, "ImageJ=");
}

static void keep_calibration(const char *description, struct plain_tags *tags)
{
    static const char *const keys[] = {
        "ImageJ=",  "unit=",      "yunit=",   "zunit=",   "tunit=",
        "spacing=", "finterval=", "xorigin=", "yorigin=", "zorigin="};

    for (const char *line = description; *line; line += strspn(line, "\n")) {
        const size_t length = strcspn(line, "\n");
        const size_t used = strlen(tags->calibration);

        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            if (text_starts_with(line, keys[i]) && used + length + 1 < sizeof tags->calibration)
                snprintf(tags->calibration + used, length + 2, "%.*s\n", (int)length, line);
        }
        tags->has_frames |= text_starts_with(line, "frames=") && atoi(line + strlen("frames=")) > 1;
        line += length;
    }
}

/* The value of an attribute of OME-XML, up to its closing quote, or NULL. */
static const char *find_ome(const char *description, char axis, const char *suffix)
{
    char key[32];
    const int length = snprintf(key, sizeof key, " PhysicalSize%c%s=", axis, suffix);
    const char *found = strstr(description, key);

    return found && found[length] ? found + length + 1 : NULL;
}

/* In micrometres, which are OME's default, or 0. */
static double ome_size(const char *description, char axis)
{
    static const struct {
        const char *name;
        double factor;
    } units[] = {{"nm", 1e-3}, {"\u00b5m", 1}, {"&#181;m", 1}, {"um", 1}, {"mm", 1e3}, {"cm", 1e4}};
    const char *size = find_ome(description, axis, "");
    const char *unit = find_ome(description, axis, "Unit");
    double factor = !unit;

    for (size_t i = 0; unit && i < COUNT_OF(units); i++)
        factor = text_starts_with(unit, units[i].name) ? units[i].factor : factor;
    return size ? strtod(size, NULL) * factor : 0;
}

/* The rest of OME's description would not be true of a result, so the sizes become ImageJ's. */
static void keep_ome_sizes(const char *description, struct plain_tags *tags)
{
    const double sizes[] = {ome_size(description, 'X'), ome_size(description, 'Y'),
                            ome_size(description, 'Z')};

    if (!(sizes[0] > 0 && sizes[1] > 0))
        return;
    *tags = (struct plain_tags){{(float)(1 / sizes[0]), (float)(1 / sizes[1])}, RESUNIT_NONE};
    snprintf(tags->calibration, sizeof tags->calibration, "ImageJ=1.11a\nunit=um\nspacing=%.9g\n",
             sizes[2] > 0 ? sizes[2] : 1);
}

/* libtiff keeps a tag that it does not know with a count of 32 bits. Returns that count. */
static uint32_t get_geo(TIFF *tiff, uint32_t tag, TIFFDataType type, const void **values)
{
    const TIFFField *field = TIFFFindField(tiff, tag, type);
    uint32_t count = 0;

    if (!field || TIFFFieldDataType(field) != type || !TIFFFieldPassCount(field) ||
        TIFFFieldReadCount(field) != TIFF_VARIABLE2 || !TIFFGetField(tiff, tag, &count, values))
        return 0;
    return count <= MAX_TAG_BYTES / sizeof(double) ? count : 0;
}

static bool find_affine(TIFF *tiff, double affine[3][4])
{
    const double *matrix;
    const double *scale;
    const double *tie;

    if (get_geo(tiff, GEO_TRANSFORMATION, TIFF_DOUBLE, (const void **)&matrix) == 16) {
        memcpy(affine, matrix, 2 * sizeof affine[0]);
        return true;
    }
    if (get_geo(tiff, GEO_PIXEL_SCALE, TIFF_DOUBLE, (const void **)&scale) < 2 ||
        get_geo(tiff, GEO_TIE_POINTS, TIFF_DOUBLE, (const void **)&tie) != 6)
        return false;

    affine[0][0] = scale[0];
    affine[0][3] = tie[3] - tie[0] * scale[0];
    affine[1][1] = -scale[1];
    affine[1][3] = tie[4] + tie[1] * scale[1];
    return true;
}

static int append(struct stored_raster *stored, size_t *capacity, const void *bytes, size_t size,
                  struct error *error)
{
    if (size == 0)
        return 0;
    if (memory_reserve(&stored->header, capacity, stored->header_size + size, 1, error) < 0)
        return -1;
    memcpy((char *)stored->header + stored->header_size, bytes, size);
    stored->header_size += size;
    return 0;
}

int tiff_keep_tags(TIFF *tiff, struct stored_raster *stored, struct error *error)
{
    struct plain_tags tags = {0};
    uint16_t unit = RESUNIT_INCH;
    size_t capacity = 0;

    TIFFGetField(tiff, TIFFTAG_XRESOLUTION, &tags.resolution[0]);
    TIFFGetField(tiff, TIFFTAG_YRESOLUTION, &tags.resolution[1]);
    TIFFGetField(tiff, TIFFTAG_RESOLUTIONUNIT, &unit);
    tags.unit = unit;
    if (tiff_is_imagej(tiff_description(tiff)))
        keep_calibration(tiff_description(tiff), &tags);
    else
        keep_ome_sizes(tiff_description(tiff), &tags);
    if (tags.calibration[0])
        memcpy(stored->layout.order, "DCHW", sizeof stored->layout.order);
    if (append(stored, &capacity, &tags, sizeof tags, error) < 0)
        return -1;

    for (size_t i = 0; i < COUNT_OF(geo_fields); i++) {
        const TIFFDataType type = geo_fields[i].field_type;
        const void *values = NULL;
        const uint32_t count = get_geo(tiff, geo_fields[i].field_tag, type, &values);

        if (append(stored, &capacity, &count, sizeof count, error) < 0 ||
            append(stored, &capacity, values, count * (size_t)TIFFDataWidth(type), error) < 0)
            return -1;
    }
    return find_affine(tiff, stored->layout.affine);
}

static bool restore_geo(TIFF *tiff, const uint8_t *bytes, size_t size)
{
    bool sound = TIFFMergeFieldInfo(tiff, geo_fields, COUNT_OF(geo_fields)) == 0;

    for (size_t i = 0; sound && i < COUNT_OF(geo_fields); i++) {
        uint32_t count;

        if (size < sizeof count)
            return false;
        memcpy(&count, bytes, sizeof count);

        const size_t used = sizeof count + count * (size_t)TIFFDataWidth(geo_fields[i].field_type);
        if (size < used)
            return false;
        /* libtiff only copies the values, so they need no alignment. */
        sound =
            count == 0 || TIFFSetField(tiff, geo_fields[i].field_tag, count, bytes + sizeof count);
        bytes += used;
        size -= used;
    }
    return sound;
}

static bool restore_calibration(TIFF *tiff, const struct plain_tags *tags,
                                const struct stored_raster *stored)
{
    const int64_t depth = stored->layout.sides[0];
    char text[2 * MAX_CALIBRATION_BYTES];

    snprintf(text, sizeof text, "%.*simages=%" PRId64 "\nchannels=%d\n%s=%" PRId64 "\n%s",
             MAX_CALIBRATION_BYTES, tags->calibration, depth * stored->channels, stored->channels,
             tags->has_frames ? "frames" : "slices", depth,
             stored->channels > 1 ? "hyperstack=true\n" : "");
    return TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, text);
}

bool tiff_restore_tags(TIFF *tiff, const struct stored_raster *stored)
{
    struct plain_tags tags;

    if (stored->header_size < sizeof tags)
        return stored->header_size == 0;
    memcpy(&tags, stored->header, sizeof tags);

    if (tags.resolution[0] > 0 && tags.resolution[1] > 0 &&
        !(TIFFSetField(tiff, TIFFTAG_XRESOLUTION, (double)tags.resolution[0]) &&
          TIFFSetField(tiff, TIFFTAG_YRESOLUTION, (double)tags.resolution[1]) &&
          TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, (int)tags.unit)))
        return false;
    if (tags.calibration[0] && !restore_calibration(tiff, &tags, stored))
        return false;
    return restore_geo(tiff, (const uint8_t *)stored->header + sizeof tags,
                       stored->header_size - sizeof tags);
}
