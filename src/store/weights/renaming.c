#include "store/weights/renaming.h"

#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_RENAMED = 512, /* bytes of a name; a longer one is no model's */
    PARTS = 3
};

#define TIMM_VIT "attn.qkv.weight"
#define TRANSFORMERS_VIT "embeddings.position_embeddings"

/* `from` is one or more whole parts of a name, of which a # is a number. In `to`, a # is that
 * number, and a + the next. */
struct rule {
    const char *from;
    const char *to;
};

static const struct rule wrapper_rules[] = {
    {"_orig_mod.", ""}, {"_checkpoint_wrapped_module.", ""}, {"_fsdp_wrapped_module.", ""}, {0}};

static const struct rule resnet_rules[] = {
    {"resnet.", ""},
    {"embedder.embedder.convolution.", "conv1."},
    {"embedder.embedder.normalization.", "bn1."},
    {"encoder.stages.#.layers.", "layer+."},
    {"layer.#.convolution.", "conv+."},
    {"layer.#.normalization.", "bn+."},
    {"shortcut.convolution.", "downsample.0."},
    {"shortcut.normalization.", "downsample.1."},
    {"classifier.1.", "fc."},
    {0},
};

/* From the names in transformers' files to those that its modules have had since version 5. */
static const struct rule vit_file_rules[] = {
    {"encoder.layer.", "layers."},
    {"attention.query.", "q_proj."},
    {"attention.key.", "k_proj."},
    {"attention.value.", "v_proj."},
    {"attention.output.dense.", "attention.o_proj."},
    {"intermediate.dense.", "mlp.fc1."},
    {"output.dense.", "mlp.fc2."},
    {0},
};

static const struct rule vit_rules[] = {
    {"vit.", ""},
    {"embeddings.cls_token", "cls_token"},
    {"embeddings.mask_token", "mask_token"},
    {TRANSFORMERS_VIT, "pos_embed"},
    {"embeddings.patch_embeddings.projection.", "patch_embed.proj."},
    {"layers.#.", "blocks.#."},
    {"layernorm_before.", "norm1."},
    {"layernorm_after.", "norm2."},
    {"attention.o_proj.", "attn.proj."},
    {"attention.", "attn."},
    {"layernorm.", "norm."},
    {"classifier.", "head."},
    {0},
};

static const struct rule torchvision_vit_rules[] = {
    {"class_token", "cls_token"},
    {"encoder.pos_embedding", "pos_embed"},
    {"conv_proj.", "patch_embed.proj."},
    {"encoder.layers.encoder_layer_#.", "blocks.#."},
    {"ln_#.", "norm#."},
    {"self_attention.in_proj_", "attn.qkv."},
    {"self_attention.out_proj.", "attn.proj."},
    {"mlp.linear_#.", "mlp.fc#."},
    {"mlp.0.", "mlp.fc1."},
    {"mlp.3.", "mlp.fc2."},
    {"encoder.ln.", "norm."},
    {"heads.head.", "head."},
    {0},
};

/* It applies if a name in the dict has `found` and none in the model does, and one in the model has
 * `wanted`. */
static const struct renaming {
    const char *found;
    const char *wanted;
    const struct rule *rules;
    const char *library;
} renamings[] = {
    {"._orig_mod.", "", wrapper_rules},
    {"_wrapped_module.", "", wrapper_rules},
    {"embedder.embedder.convolution.", "layer1.0.conv1.", resnet_rules, "transformers"},
    {"attention.attention.query.", "attention.q_proj.", vit_file_rules},
    {"attention.attention.query.", TIMM_VIT, vit_file_rules},
    {TRANSFORMERS_VIT, TIMM_VIT, vit_rules, "transformers"},
    {"encoder.pos_embedding", TIMM_VIT, torchvision_vit_rules, "torchvision"},
};

static bool dict_has(const struct state_dict *dict, const char *part)
{
    for (size_t i = 0; i < dict->count; i++) {
        if (strstr(dict->arrays[i].name, part))
            return true;
    }
    return false;
}

static bool model_has(const struct model *model, const char *part)
{
    for (int i = 0; i < model->tensor_count; i++) {
        if (strstr(model->tensors[i].name, part))
            return true;
    }
    return false;
}

bool renaming_has_transformers_vit(const struct state_dict *dict)
{
    return dict_has(dict, TRANSFORMERS_VIT);
}

/* The rest of the text after the pattern, or NULL if it does not begin with that. */
static const char *match(const char *text, const char *pattern, long *number)
{
    for (; *pattern; pattern++) {
        const size_t digits = strspn(text, "0123456789");

        if (*pattern == '#' ? digits < 1 || digits > 6 : *pattern != *text)
            return NULL;
        if (*pattern == '#')
            *number = strtol(text, NULL, 10);
        text += *pattern == '#' ? digits : 1;
    }
    return text;
}

static void replace(const char *name, const struct rule *rule, FILE *output)
{
    while (*name) {
        long number = 0;
        const char *rest = match(name, rule->from, &number);

        for (const char *to = rule->to; rest && *to; to++) {
            if (*to == '#' || *to == '+')
                fprintf(output, "%ld", number + (*to == '+'));
            else
                fputc(*to, output);
        }
        if (!rest) {
            rest = name + strcspn(name, ".");
            rest += *rest != '\0';
            fwrite(name, 1, (size_t)(rest - name), output);
        }
        name = rest;
    }
}

static int rename_array(struct named_array *array, const struct rule *rule, struct error *error)
{
    char *name = NULL;
    size_t size;
    FILE *output = open_memstream(&name, &size);

    if (output)
        replace(array->name, rule, output);
    if (!output || fclose(output) != 0) {
        free(name);
        return error_failure(error, "out of memory");
    }
    free(array->name);
    array->name = name;
    return 0;
}

static int rename_all(struct state_dict *dict, const struct rule *rules, struct error *error)
{
    for (size_t i = 0; i < dict->count; i++) {
        for (const struct rule *rule = rules; rule->from; rule++) {
            if (rename_array(&dict->arrays[i], rule, error) < 0)
                return -1;
        }
    }
    return 0;
}

static int read_joined(const struct named_array *array, size_t first, size_t count, void *values,
                       struct error *error)
{
    const struct named_array *parts = array->file->context;
    const size_t size = parts->form.count;

    for (size_t done = 0, taken; done < count; done += taken) {
        const size_t place = first + done;

        taken = MIN_OF(count - done, size - place % size);
        if (named_array_read(&parts[place / size], place % size, taken, (float *)values + done,
                             error) < 0)
            return -1;
    }
    return 0;
}

static void release_parts(void *context)
{
    struct named_array *parts = context;

    for (int i = 0; i < PARTS; i++)
        named_array_release(&parts[i]);
    free(parts);
}

/* The array whose name has `letter` where the query's has the q, if it has the same form. */
static struct named_array *find_sibling(const struct state_dict *dict, const json_t *places,
                                        const struct named_array *query, size_t at, char letter)
{
    char name[MAX_RENAMED];

    snprintf(name, sizeof name, "%.*s%c%s", (int)at, query->name, letter, query->name + at + 1);

    const json_t *place = json_object_get(places, name);
    struct named_array *array = place ? &dict->arrays[json_integer_value(place)] : NULL;
    return array && array->name && !array->form.is_integer &&
                   array->form.rank == query->form.rank &&
                   memcmp(array->form.extents, query->form.extents, sizeof query->form.extents) == 0
               ? array
               : NULL;
}

/* The query becomes the whole, and the key and the value are left without a name. */
static int join(struct state_dict *dict, const json_t *places, struct named_array *query,
                struct error *error)
{
    static const char own[] = "attn.q_proj.";
    const char *start = query->name ? strstr(query->name, own) : NULL;

    if (!start || query->form.rank == 0 || query->form.count == 0 || query->form.is_integer)
        return 0;

    const size_t at = (size_t)(start - query->name) + strlen("attn.");
    struct named_array *key = find_sibling(dict, places, query, at, 'k');
    struct named_array *value = find_sibling(dict, places, query, at, 'v');
    if (!key || !value)
        return 0;

    struct named_array *parts = memory_allocate(PARTS, sizeof *parts, error);
    const struct array_file joined = {read_joined, .release = release_parts, .context = parts};
    struct named_array whole = {.form = query->form};
    if (!parts || !(whole.file = state_dict_add_file(dict, joined, query->file->path, error)) ||
        !(whole.name = text_format(error, "%.*sqkv.%s", (int)at, query->name, start + strlen(own))))
        return -1;

    whole.form.extents[0] *= PARTS;
    whole.form.count *= PARTS;
    parts[0] = *query;
    parts[1] = *key;
    parts[2] = *value;
    *query = whole;
    *key = *value = (struct named_array){0};
    return 0;
}

static int join_all(struct state_dict *dict, struct error *error)
{
    json_t *places = json_object();
    size_t kept = 0;
    int result = 0;

    for (size_t i = 0; i < dict->count; i++)
        json_object_set_new_nocheck(places, dict->arrays[i].name, json_integer((json_int_t)i));
    for (size_t i = 0; result == 0 && i < dict->count; i++)
        result = join(dict, places, &dict->arrays[i], error);
    for (size_t i = 0; i < dict->count; i++) {
        if (dict->arrays[i].name)
            dict->arrays[kept++] = dict->arrays[i];
    }
    dict->count = kept;
    json_decref(places);
    return result;
}

int renaming_apply(struct state_dict *dict, const struct model *model, const char **library,
                   struct error *error)
{
    *library = NULL;
    for (const struct renaming *row = renamings; row < renamings + COUNT_OF(renamings); row++) {
        if (!dict_has(dict, row->found) || model_has(model, row->found) ||
            !model_has(model, row->wanted))
            continue;
        if (rename_all(dict, row->rules, error) < 0 ||
            (row->rules == vit_rules && join_all(dict, error) < 0))
            return -1;
        *library = row->library;
    }
    return 0;
}
