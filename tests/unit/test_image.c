#include "data/image/picture.h"
#include "data/image/resample.h"
#include "support/pictures.h"
#include "support/unit.h"

static struct image_workspace *workspace;
static struct error error;

static int below(struct random_stream *stream, int bound)
{
    return (int)random_below(stream, (uint64_t)bound);
}

static struct image noise_image(struct random_stream *stream, int height, int width, int channels)
{
    return (struct image){noise_bytes(stream, (size_t)height * width * channels), height, width,
                          channels};
}

static void assert_box_is_part_of_whole(const struct picture *picture, int reduction,
                                        struct random_stream *stream)
{
    const struct codec_request all = {.reduction = reduction,
                                      .height = DIVIDE_UP(picture->stored.height, reduction),
                                      .width = DIVIDE_UP(picture->stored.width, reduction),
                                      .colour = true};
    struct codec_request box = all;
    struct byte_buffer buffers[2] = {0};
    struct codec_pixels whole;
    struct codec_pixels part;

    box.top = below(stream, all.height);
    box.left = below(stream, all.width);
    box.height = 1 + below(stream, all.height - box.top);
    box.width = 1 + below(stream, all.width - box.left);
    assert_succeeds(picture_decode(picture, &all, &buffers[0], &whole, &error) == 0, error);
    assert_succeeds(picture_decode(picture, &box, &buffers[1], &part, &error) == 0, error);

    for (int row = 0; row < box.height; row++)
        assert_memory_equal(part.first + row * part.stride,
                            whole.first + (box.top + row) * whole.stride + 3 * box.left,
                            3 * (size_t)box.width);
    free(buffers[0].bytes);
    free(buffers[1].bytes);
}

TEST(a_box_of_a_jpeg_has_the_pixels_of_the_whole)
{
    static const int samplings[][2] = {{1, 1}, {2, 1}, {1, 2}, {2, 2},
                                       {4, 1}, {4, 2}, {2, 4}, {3, 2}};

    for (uint64_t trial = 0; trial < 1000; trial++) {
        struct random_stream stream = random_stream(1, RANDOM_TESTS, 0, trial);
        const int height = 1 + below(&stream, 90);
        const int width = 1 + below(&stream, 90);
        const struct image image = noise_image(&stream, height, width, trial % 7 ? 3 : 1);
        const int *sampling = samplings[trial % COUNT_OF(samplings)];
        const struct jpeg_layout layout = {sampling[0], sampling[1], trial % 5 == 0};
        const struct image_file file = jpeg_of(&image, layout);
        struct picture picture;

        assert_succeeds(picture_open(&picture, file, &error) == 0, error);
        for (int reduction = 1; reduction <= 8; reduction *= 2)
            assert_box_is_part_of_whole(&picture, reduction, &stream);
        free((void *)image.pixels);
        free((void *)file.bytes);
    }
}

TEST(a_file_cut_anywhere_is_refused)
{
    struct random_stream stream = random_stream(1, RANDOM_TESTS, 1, 0);
    const struct image image = noise_image(&stream, 33, 9, 3);
    const struct image_file files[] = {jpeg_of(&image, (struct jpeg_layout){2, 2, false}),
                                       jpeg_of(&image, (struct jpeg_layout){1, 1, true}),
                                       png_of(&image)};

    for (size_t index = 0; index < COUNT_OF(files); index++) {
        struct image_file file = files[index];
        struct image_facts facts;

        assert_succeeds(image_check(workspace, file, &facts, &error) == 0, error);
        while (--file.size >= IMAGE_SIGNATURE_BYTES) {
            assert_int_equal(image_check(workspace, file, &facts, &error), -1);
            assert_int_equal(error.status, STINT_BAD_INPUT);
            assert_contains(error.message, "truncated");
            assert_int_equal(
                image_shrink(workspace, file, 2, 90, &(struct image_file){0}, &facts, &error), -1);
        }
        free((void *)file.bytes);
    }
    free((void *)image.pixels);
}

TEST(a_jpeg_does_not_borrow_the_tables_of_the_one_before)
{
    struct random_stream stream = random_stream(1, RANDOM_TESTS, 2, 0);
    const struct image image = noise_image(&stream, 8, 8, 1);
    const struct image_file file = jpeg_of(&image, (struct jpeg_layout){1, 1, false});
    uint8_t *table = memmem(file.bytes, file.size, "\xff\xdb", 2);
    struct image_facts facts;

    assert_succeeds(image_check(workspace, file, &facts, &error) == 0, error);
    table[1] = 0xfe; /* now a comment */
    assert_int_equal(image_check(workspace, file, &facts, &error), -1);
    assert_contains(error.message, "Quantization table");
    free((void *)image.pixels);
    free((void *)file.bytes);
}

/* The file shows a ramp that rises by 1 for every 4 columns. */
static void assert_shrinks(struct image_file file, enum image_format format, int channels)
{
    struct image_file shrunk;
    struct image_facts facts;
    struct picture picture;
    struct byte_buffer buffer = {0};
    struct codec_pixels grey;

    assert_succeeds(image_shrink(workspace, file, 400, 95, &shrunk, &facts, &error) == 0, error);
    assert_ptr_equal(shrunk.bytes, file.bytes);

    assert_succeeds(image_shrink(workspace, file, 100, 95, &shrunk, &facts, &error) == 0, error);
    const struct image_facts expected = {format, 100, 150, channels};
    assert_memory_equal(&facts, &expected, sizeof facts);
    assert_succeeds(image_check(workspace, shrunk, &facts, &error) == 0, error);
    assert_memory_equal(&facts, &expected, sizeof facts);

    const struct codec_request all = {.reduction = 1, .height = 100, .width = 150};
    assert_succeeds(picture_open(&picture, shrunk, &error) == 0, error);
    assert_succeeds(picture_decode(&picture, &all, &buffer, &grey, &error) == 0, error);
    for (int row = 0; row < all.height; row++) {
        for (int column = 0; column < all.width; column++)
            assert_in_range(abs(grey.first[row * grey.stride + column] - column), 0, 2);
    }
    free(buffer.bytes);
    free((void *)file.bytes);
}

TEST(shrinking_keeps_the_format_and_the_picture)
{
    static uint8_t ramp[400 * 600 * 3];

    for (int channels = 1; channels <= 3; channels += 2) {
        const struct image image = {ramp, 400, 600, channels};

        for (size_t index = 0; index < sizeof ramp; index++)
            ramp[index] = (uint8_t)(index / channels % 600 / 4);
        assert_shrinks(jpeg_of(&image, (struct jpeg_layout){1, 1, false}), IMAGE_JPEG, channels);
        assert_shrinks(png_of(&image), IMAGE_PNG, channels);
    }
}

TEST(a_shrunk_jpeg_may_outgrow_its_buffer)
{
    struct random_stream stream = random_stream(1, RANDOM_TESTS, 3, 0);
    const struct image image = noise_image(&stream, 500, 500, 3);
    const struct image_file file = jpeg_of(&image, (struct jpeg_layout){1, 1, false});
    struct image_workspace *fresh = image_workspace_create(&error);
    struct image_file shrunk;
    struct image_facts facts;

    assert_succeeds(image_shrink(fresh, file, 499, 100, &shrunk, &facts, &error) == 0, error);
    assert_true(shrunk.size > 200000);
    assert_succeeds(image_check(workspace, shrunk, &facts, &error) == 0, error);
    image_workspace_destroy(fresh);
    free((void *)image.pixels);
    free((void *)file.bytes);
}

static void plan_any_filter(struct filter *filter, struct random_stream *stream)
{
    const int extent = 1 + below(stream, 70);
    const int outputs = below(stream, 5) ? 1 + below(stream, 70) : extent;
    const struct span span = {.step = (double)extent / outputs,
                              .outputs = outputs,
                              .high = extent,
                              .reversed = below(stream, 2)};

    assert_succeeds(filter_plan(filter, &span, &interpolations[below(stream, 2)], &error) == 0,
                    error);
}

static uint8_t *resampled(struct resampling job, const struct passes *passes)
{
    struct byte_buffer scratch = {0};

    job.passes = passes;
    job.result = malloc(job.rows->outputs * job.row_step);
    assert_succeeds(resample(&job, &scratch, &error) == 0, error);
    free(scratch.bytes);
    return job.result;
}

TEST(each_instruction_set_gives_the_same_bytes)
{
    struct filter rows = {0};
    struct filter columns = {0};

    for (uint64_t trial = 0; trial < 1000; trial++) {
        struct random_stream stream = random_stream(1, RANDOM_TESTS, 4, trial);
        const int channels = 1 + below(&stream, 4);
        const struct passes *vectors = passes_bytes_avx2(channels);

        plan_any_filter(&rows, &stream);
        plan_any_filter(&columns, &stream);
        const struct image image = noise_image(&stream, rows.count, columns.count, channels);
        const struct resampling job = {.rows = &rows,
                                       .columns = &columns,
                                       .channels = channels,
                                       .pixel_bytes = (size_t)channels,
                                       .source = image.pixels,
                                       .source_stride = (size_t)columns.count * channels,
                                       .row_step = (size_t)columns.outputs * channels,
                                       .column_step = (size_t)channels};
        uint8_t *portable = resampled(job, &passes_bytes);
        uint8_t *fast = resampled(job, vectors ? vectors : &passes_bytes);

        assert_memory_equal(portable, fast, rows.outputs * job.row_step);
        free(portable);
        free(fast);
        free((void *)image.pixels);
    }
    filter_release(&rows);
    filter_release(&columns);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_box_of_a_jpeg_has_the_pixels_of_the_whole),
        cmocka_unit_test(a_file_cut_anywhere_is_refused),
        cmocka_unit_test(a_jpeg_does_not_borrow_the_tables_of_the_one_before),
        cmocka_unit_test(shrinking_keeps_the_format_and_the_picture),
        cmocka_unit_test(a_shrunk_jpeg_may_outgrow_its_buffer),
        cmocka_unit_test(each_instruction_set_gives_the_same_bytes),
    };

    workspace = image_workspace_create(&error);
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);

    image_workspace_destroy(workspace);
    return failures;
}
