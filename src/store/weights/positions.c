#include "store/weights/positions.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_SIDE = 4096 /* in patches */
};

/* timm's, transformers' and torchvision's. */
static const char *const embedding_names[] = {"pos_embed", "embeddings.position_embeddings",
                                              "encoder.pos_embedding"};

/* Keys' kernel. */
static double cubic(double distance, double a)
{
    if (distance < 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/* Fills the weight of each input for one output. timm's kernel widens as the grid shrinks, and ends
 * at the edge; transformers' repeats the edge. */
static void weigh(double *weights, int inputs, int outputs, int output, enum positions_way way)
{
    const bool is_timms = way == POSITIONS_AS_TIMM;
    const double step = (double)inputs / outputs;
    const double stretch = is_timms ? MAX_OF(step, 1) : 1;
    const double centre = (output + 0.5) * step - 0.5;
    double total = 0;

    memset(weights, 0, (size_t)inputs * sizeof *weights);
    for (int i = is_timms ? 0 : -2; i < (is_timms ? inputs : inputs + 2); i++) {
        const double weight = cubic(fabs(i - centre) / stretch, is_timms ? -0.5 : -0.75);

        weights[MIN_OF(MAX_OF(i, 0), inputs - 1)] += weight;
        total += weight;
    }
    for (int i = 0; i < inputs; i++)
        weights[i] /= total;
}

/* From [outer][inputs][inner] to [outer][outputs][inner], which starts as zeros. */
static void resize_axis(const float *from, float *to, size_t outer, int inputs, int outputs,
                        size_t inner, enum positions_way way)
{
    double weights[MAX_SIDE];

    for (size_t row = 0; row < outer * (size_t)outputs; row++) {
        const float *source = from + row / (size_t)outputs * (size_t)inputs * inner;

        weigh(weights, inputs, outputs, (int)(row % (size_t)outputs), way);
        for (int i = 0; i < inputs; i++) {
            for (size_t k = 0; weights[i] != 0 && k < inner; k++)
                to[row * inner + k] += (float)weights[i] * source[(size_t)i * inner + k];
        }
    }
}

static int read_resized(const struct named_array *array, size_t first, size_t count, void *values,
                        struct error *error)
{
    (void)error;
    memcpy(values, (const float *)array->file->context + first, count * sizeof(float));
    return 0;
}

static int resize(struct state_dict *dict, struct named_array *array, int64_t leading,
                  const struct positions_change *change, enum positions_way way,
                  struct error *error)
{
    const size_t width = (size_t)array->form.extents[2];
    const size_t kept = (size_t)leading * width;
    const size_t row = (size_t)change->to[1] * width;
    const size_t count = kept + (size_t)change->to[0] * row;
    float *old = memory_allocate(array->form.count, sizeof *old, error);
    float *between =
        old ? memory_allocate((size_t)change->from[0] * row, sizeof *old, error) : NULL;
    float *resized = between ? memory_allocate(count, sizeof *resized, error) : NULL;
    const struct array_file own = {read_resized, .release = free, .context = resized};
    const struct array_file *file =
        resized ? state_dict_add_file(dict, own, array->file->path, error) : NULL;
    const int result = file ? named_array_read(array, 0, array->form.count, old, error) : -1;

    if (result == 0) {
        memcpy(resized, old, kept * sizeof *old);
        resize_axis(old + kept, between, (size_t)change->from[0], change->from[1], change->to[1],
                    width, way);
        resize_axis(between, resized + kept, 1, change->from[0], change->to[0], row, way);
        array->file = file;
        array->form.count = count;
        array->form.extents[1] = (int64_t)(count / width);
    }
    free(old);
    free(between);
    return result;
}

/* A class token has one position, and a distillation token another. */
static int64_t count_leading(const struct model *model)
{
    static const char *const endings[] = {"cls_token", "class_token", "dist_token",
                                          "distillation_token"};
    int64_t count = 0;

    for (int i = 0; i < model->tensor_count; i++) {
        for (size_t k = 0; k < COUNT_OF(endings); k++)
            count += text_ends_with(model->tensors[i].name, endings[k]);
    }
    return count;
}

/* The side of the patches of which the model's pictures have that many, or 0. */
static int find_patch(const struct model *model, int64_t patches)
{
    const int height = sample_height(&model->form);
    const int width = sample_width(&model->form);

    for (int patch = MIN_OF(height, width); patch > 0; patch--) {
        if (height % patch == 0 && width % patch == 0 &&
            (int64_t)(height / patch) * (width / patch) == patches)
            return patch;
    }
    return 0;
}

static bool find_change(struct positions_change *change, const struct model *model,
                        const int64_t sides[2], int64_t had, int64_t has)
{
    const int patch = find_patch(model, has);

    if (patch == 0 || had < 1)
        return false;

    int64_t from[] = {sides[0] / patch, sides[1] / patch};
    if (MIN_OF(from[0], from[1]) < 1 || MAX_OF(from[0], from[1]) > MAX_SIDE ||
        from[0] * from[1] != had) {
        from[0] = from[1] = llround(sqrt((double)had));
        if (had == has || from[0] > MAX_SIDE || from[0] * from[1] != had)
            return false;
    }

    *change = (struct positions_change){
        {(int)from[0], (int)from[1]},
        {sample_height(&model->form) / patch, sample_width(&model->form) / patch}};
    return MAX_OF(change->to[0], change->to[1]) <= MAX_SIDE &&
           memcmp(change->from, change->to, sizeof change->to) != 0;
}

static const struct tensor *find_embedding(const struct model *model, const char **ending)
{
    for (int i = 0; i < model->tensor_count; i++) {
        for (size_t k = 0; k < COUNT_OF(embedding_names); k++) {
            *ending = embedding_names[k];
            if (text_ends_with(model->tensors[i].name, *ending) &&
                model->tensors[i].shape.rank == 3)
                return &model->tensors[i];
        }
    }
    return NULL;
}

int positions_resize(struct state_dict *dict, const struct model *model, const int64_t sides[2],
                     enum positions_way way, struct positions_change *change, struct error *error)
{
    const char *ending;
    const struct tensor *tensor = find_embedding(model, &ending);
    struct named_array *array = tensor ? state_dict_find_ending(dict, ending) : NULL;

    if (!array || array->form.rank != 3 || array->form.is_integer || array->form.extents[0] != 1 ||
        array->form.extents[2] != tensor->shape.extents[2])
        return 0;

    /* Some of timm's models give their class token no position. */
    for (int64_t leading = count_leading(model); leading >= 0; leading--) {
        if (find_change(change, model, sides, array->form.extents[1] - leading,
                        tensor->shape.extents[1] - leading))
            return resize(dict, array, leading, change, way, error) < 0 ? -1 : 1;
    }
    return 0;
}
