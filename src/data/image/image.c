#include "data/image/image.h"

#include "base/memory.h"
#include "data/image/view.h"

#include <stdlib.h>

struct image_workspace {
    struct view_buffers buffers;
    struct byte_buffer upright;
    struct byte_buffer encoded;
};

struct image_workspace *image_workspace_create(struct error *error)
{
    return memory_allocate(1, sizeof(struct image_workspace), error);
}

void image_workspace_destroy(struct image_workspace *workspace)
{
    if (!workspace)
        return;

    view_buffers_release(&workspace->buffers);
    free(workspace->upright.bytes);
    free(workspace->encoded.bytes);
    free(workspace);
}

/* The last row comes after all the coded data, and takes hardly any memory. */
static int check_picture(struct image_workspace *workspace, const struct picture *picture,
                         struct error *error)
{
    const struct codec_request last_row = {.reduction = 1,
                                           .top = picture->stored.height - 1,
                                           .height = 1,
                                           .width = picture->stored.width,
                                           .colour = true};
    struct codec_pixels pixels;

    return picture_decode(picture, &last_row, &workspace->buffers.decoded, &pixels, error);
}

int image_check(struct image_workspace *workspace, struct image_file file,
                struct image_facts *facts, struct error *error)
{
    struct picture picture;

    if (picture_open(&picture, file, error) < 0)
        return -1;

    *facts = picture.facts;
    return check_picture(workspace, &picture, error);
}

/* All of the picture, so that this finds any fault too. */
static int render(struct image_workspace *workspace, const struct picture *picture, int short_side,
                  struct image *image, struct error *error)
{
    const int channels = picture->facts.channels;
    const struct view view =
        view_covering(picture->facts.height, picture->facts.width, short_side, short_side);
    const size_t bytes = (size_t)view.rows.size * (size_t)view.columns.size * (size_t)channels;

    if (byte_buffer_reserve(&workspace->upright, bytes, error) < 0)
        return -1;

    *image = (struct image){workspace->upright.bytes, view.rows.size, view.columns.size, channels};
    return view_picture(&view, picture, channels, &workspace->buffers, workspace->upright.bytes,
                        error);
}

int image_shrink(struct image_workspace *workspace, struct image_file file, int short_side,
                 int quality, struct image_file *shrunk, struct image_facts *facts,
                 struct error *error)
{
    struct picture picture;
    struct image image;

    if (picture_open(&picture, file, error) < 0)
        return -1;

    *facts = picture.facts;
    *shrunk = file;
    if (MIN_OF(facts->height, facts->width) <= short_side)
        return check_picture(workspace, &picture, error);

    if (render(workspace, &picture, short_side, &image, error) < 0 ||
        picture.codec->encode(&image, quality, &workspace->encoded, &shrunk->size, error) < 0)
        return -1;

    shrunk->bytes = workspace->encoded.bytes;
    facts->height = image.height;
    facts->width = image.width;
    return 0;
}
