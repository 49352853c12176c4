#include "jobs/train/verify_import.h"

#include "cluster/grant.h"
#include "jobs/train/check_pass.h"
#include "model/exported/file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* What is allowed: these shares of PyTorch's norm, and so many times its own error in fp32. */
#define OUTPUT_SHARE 1e-3
#define TENSOR_SHARE 1e-2
#define ROUNDING_FACTOR 10

/* For a check batch that is itself from fp32, and so tells nothing of its error. */
#define UNKNOWN_ROUNDING 1e-2

/* Rounding may put a value on the other side of a kink, such as a ReLU's, which changes gradients
 * by far more than it changes the value. So what differs is computed again with the parameters
 * moved by this share, one way and then the other, and need agree only once. */
#define NUDGE 4e-6F

enum {
    MAX_NAMED = 4 /* of each kind, in a refusal */
};

#define MAX_BYTES ((size_t)4 << 30)

/* The least distance from PyTorch's values that has been seen. */
struct miss {
    bool compared;
    double distance;
    double allowed;
    double norm; /* PyTorch's */
};

struct verifier {
    struct model model; /* a copy, with tensors of its own */
    struct exported_check *check;
    struct check_pass passes[EXPORTED_MODES];
    float *state;
    double largest_gradient;
    struct miss outputs[EXPORTED_MODES][TRANSLATION_MAX_OUTPUTS];
    struct miss *tensors;
};

static bool differs(const struct miss *miss)
{
    return miss->compared && !(miss->distance <= miss->allowed);
}

/* Whether it still differs. */
static bool note(struct miss *miss, double distance, double norm, double allowed)
{
    *miss = (struct miss){true, fmin(distance, miss->compared ? miss->distance : INFINITY), allowed,
                          norm};
    return differs(miss);
}

static double rounding(const struct verifier *verifier, double fp32_error, double norm)
{
    return ROUNDING_FACTOR * (verifier->check->fp64 ? fp32_error : UNKNOWN_ROUNDING * norm);
}

static bool output_differs(const struct verifier *verifier, const struct exported_array *theirs,
                           const float *ours, struct miss *miss)
{
    double squares = 0;
    double gaps = 0;

    for (int64_t i = 0; i < theirs->count; i++) {
        const double value = theirs->values[i];
        const double gap = ours[i * theirs->step] - value;

        squares += isfinite(value) ? value * value : 0;
        gaps += isfinite(value) ? gap * gap : 0;
    }

    const double norm = sqrt(squares);
    return note(miss, sqrt(gaps), norm,
                OUTPUT_SHARE * norm + rounding(verifier, theirs->fp32_error, norm) +
                    1e-6 * sqrt((double)theirs->count));
}

static const struct exported_fingerprint *fingerprint_of(const struct verifier *verifier,
                                                         const struct tensor *tensor)
{
    return &verifier->check->fingerprints[tensor->source - verifier->model.exported->tensors];
}

/* A gradient, or a buffer after the pass. */
static struct exported_fingerprint measure(const struct verifier *verifier, int index,
                                           const float *result)
{
    const struct tensor *tensor = &verifier->model.tensors[index];
    const double momentum = verifier->passes[EXPORTED_TRAINING].momenta[index];
    const size_t places = (size_t)tensor->places;
    const size_t channels = (size_t)tensor->channels;
    struct exported_fingerprint found = {0};

    for (size_t i = 0; i < tensor->count; i++) {
        const size_t within = i % (places * channels);
        const size_t at =
            tensor->offset + i - within + within % places * channels + within / places;
        const double value = tensor->kind == TENSOR_TRAINED ? result[at]
                             : isnan(momentum)
                                 ? verifier->state[at]
                                 : (1 - momentum) * verifier->state[at] + momentum * result[at];

        found.norm += value * value;
        for (int pattern = 0; pattern < 2; pattern++)
            found.dots[pattern] += value * exported_sign(pattern, (int64_t)i);
    }
    found.norm = sqrt(found.norm);
    return found;
}

/* The sum of a difference under random signs is about as large as its norm. A gradient that is 0 in
 * theory, as that of a bias before a batch norm, is all rounding, and is measured by the others. */
static bool tensor_differs(struct verifier *verifier, int index, const float *result)
{
    const struct tensor *tensor = &verifier->model.tensors[index];
    const struct exported_fingerprint *theirs = fingerprint_of(verifier, tensor);
    struct miss *miss = &verifier->tensors[index];
    const bool is_gradient = tensor->kind == TENSOR_TRAINED;

    if ((!is_gradient && (tensor->kind != TENSOR_RUNNING || !theirs->present)) ||
        (miss->compared && !differs(miss)))
        return false;

    const struct exported_fingerprint ours = measure(verifier, index, result);
    const double dots =
        hypot(ours.dots[0] - theirs->dots[0], ours.dots[1] - theirs->dots[1]) / M_SQRT2;
    const bool vanishes =
        !verifier->check->fp64 || theirs->norm <= theirs->fp32_error || theirs->norm == 0;
    const double least = is_gradient ? (vanishes ? 1e-5 : 1e-7) * verifier->largest_gradient
                                     : 1e-6 * sqrt((double)tensor->count);

    return note(miss, fmax(dots, fabs(ours.norm - theirs->norm)), theirs->norm,
                TENSOR_SHARE * theirs->norm + rounding(verifier, theirs->fp32_error, theirs->norm) +
                    least);
}

/* 1 if something differs. */
static int compare_pass(struct verifier *verifier, enum exported_mode mode, struct error *error)
{
    const struct check_pass *pass = &verifier->passes[mode];
    struct check_results results;
    bool found = false;

    if (check_pass_run(pass, verifier->state, &results, error) < 0)
        return -1;
    for (int i = 0; i < TRANSLATION_MAX_OUTPUTS; i++) {
        if (pass->expected[i])
            found |= output_differs(verifier, pass->expected[i],
                                    results.outputs + pass->output_offsets[i],
                                    &verifier->outputs[mode][i]);
    }
    for (int i = 0; mode == EXPORTED_TRAINING && i < verifier->model.tensor_count; i++)
        found |= tensor_differs(verifier, i, results.tensors);
    check_results_release(&results);
    return found;
}

static void nudge(struct verifier *verifier, float share)
{
    for (size_t i = 0; i < verifier->model.trained_end; i++)
        verifier->state[i] *= 1 + share * exported_sign(0, (int64_t)i);
}

/* 1 if something differs. */
static int compare(struct verifier *verifier, struct error *error)
{
    static const float nudges[] = {0, NUDGE, -2 * NUDGE};
    int open[EXPORTED_MODES];

    for (int mode = 0; mode < EXPORTED_MODES; mode++)
        open[mode] = verifier->passes[mode].graph != NULL;
    for (size_t i = 0; i < COUNT_OF(nudges) && (open[0] || open[1]); i++) {
        if (i > 0)
            nudge(verifier, nudges[i]);
        for (int mode = 0; mode < EXPORTED_MODES; mode++) {
            if (open[mode] &&
                (open[mode] = compare_pass(verifier, (enum exported_mode)mode, error)) < 0)
                return -1;
        }
    }
    return open[0] || open[1];
}

static void append_miss(const struct miss *miss, struct error *error)
{
    if (!isfinite(miss->distance))
        error_append(error, " (not finite in stint)");
    else if (miss->norm == 0)
        error_append(error, " (0 in PyTorch)");
    else
        error_append(error, " (by about %.*f%%)", miss->distance < miss->norm / 10,
                     100 * miss->distance / miss->norm);
}

/* From the last, which is the nearest to where a gradient goes astray. Returns how many differ. */
static int list_tensors(const struct verifier *verifier, enum tensor_kind kind, struct error *error)
{
    int count = 0;

    for (int i = verifier->model.tensor_count - 1; i >= 0; i--) {
        if (verifier->model.tensors[i].kind != kind || !differs(&verifier->tensors[i]) ||
            count++ >= MAX_NAMED)
            continue;
        error_append(error, "%s%s",
                     count > 1                ? ", "
                     : kind == TENSOR_TRAINED ? "\n  the gradients of "
                                              : "\n  the buffers ",
                     verifier->model.tensors[i].name);
        append_miss(&verifier->tensors[i], error);
    }
    if (count > MAX_NAMED)
        error_append(error, ", and %d more", count - MAX_NAMED);
    return count;
}

static int refuse(const struct verifier *verifier, struct error *error)
{
    int outputs = 0;

    error_describe(error, STINT_BAD_INPUT,
                   "%s: stint would not train this model as PyTorch does. For the batch that "
                   "stint.save stored, these differ:",
                   verifier->model.exported->file->path);
    for (int mode = 0; mode < EXPORTED_MODES; mode++) {
        for (int i = 0; i < TRANSLATION_MAX_OUTPUTS; i++) {
            if (!differs(&verifier->outputs[mode][i]))
                continue;
            error_append(error, "\n  output %d in %s", i,
                         mode == EXPORTED_TRAINING ? "train()" : "eval()");
            append_miss(&verifier->outputs[mode][i], error);
            outputs++;
        }
    }

    const int gradients = list_tensors(verifier, TENSOR_TRAINED, error);
    list_tensors(verifier, TENSOR_RUNNING, error);
    error_append(error, "\n%s; see \"What is checked\" in docs/importing.md",
                 outputs > 0 ? "The likely cause is a branch on the batch size, or Python's random "
                               "numbers, since torch.export keeps one outcome. Write it with "
                               "tensors, such as torch.rand and torch.where"
                 : gradients > 0
                     ? "The outputs agree, so the likely cause is the backward() of an "
                       "autograd.Function, or a gradient hook, after the first of those layers. "
                       "torch.export loses both. Write the same with detach()"
                     : "The likely cause is a write that torch.export does not see. Change buffers "
                       "in place, with copy_() or the like, and not through .data or NumPy");
    return -1;
}

static void describe(const struct verifier *verifier, struct verification *verification)
{
    const bool trains = verifier->passes[EXPORTED_TRAINING].graph;
    const bool evaluates = verifier->passes[EXPORTED_EVALUATION].graph;
    const long long samples = verifier->check->inputs[0].shape.extents[0];
    int counts[2] = {0};

    for (int i = 0; i < verifier->model.tensor_count; i++) {
        const struct tensor *tensor = &verifier->model.tensors[i];

        counts[tensor->kind == TENSOR_TRAINED] +=
            verifier->tensors[i].compared && fingerprint_of(verifier, tensor)->present;
    }

    verification->is_whole = trains && evaluates;
    if (trains)
        snprintf(
            verification->text, sizeof verification->text,
            "the outputs%s, %d gradient%s and %d buffer%s agree with PyTorch's on %lld sample%s%s",
            evaluates ? " in train() and eval()" : "", counts[1], text_plural(counts[1]), counts[0],
            text_plural(counts[0]), samples, text_plural(samples),
            evaluates ? "" : "; stint.save could store nothing of eval()");
    else
        snprintf(verification->text, sizeof verification->text,
                 "%s; stint.save could store nothing of train(), and warned why",
                 evaluates ? "only the outputs in eval() were compared with PyTorch's"
                           : "not compared with PyTorch");
}

/* As PyTorch had them, whatever the run has frozen. */
static int copy_tensors(struct verifier *verifier, const struct model *model, struct error *error)
{
    const size_t count = (size_t)model->tensor_count;

    verifier->model.tensors = memory_allocate(count, sizeof *model->tensors, error);
    verifier->tensors = memory_allocate(count, sizeof *verifier->tensors, error);
    if (!verifier->model.tensors || !verifier->tensors)
        return -1;

    for (size_t i = 0; i < count; i++) {
        struct tensor *tensor = &verifier->model.tensors[i];

        *tensor = model->tensors[i];
        tensor->momentum = 0;
        tensor->kind = tensor->source->kind != EXPORTED_PARAMETER ? TENSOR_RUNNING
                       : tensor->source->requires_grad            ? TENSOR_TRAINED
                                                                  : TENSOR_FROZEN;
        if (tensor->kind == TENSOR_TRAINED)
            verifier->largest_gradient =
                fmax(verifier->largest_gradient, fingerprint_of(verifier, tensor)->norm);
    }
    model_lay_out(&verifier->model);
    return 0;
}

static int verify(struct verifier *verifier, struct verification *verification, struct error *error)
{
    const struct model *model = &verifier->model;
    const size_t room = MIN_OF(MAX_BYTES, grant_detect().bytes / 4 * 3);
    size_t bytes = 0;

    for (int mode = 0; mode < EXPORTED_MODES; mode++) {
        if (verifier->check->output_counts[mode] == 0)
            continue;
        if (check_pass_build(&verifier->passes[mode], model, verifier->check,
                             (enum exported_mode)mode, error) < 0)
            return -1;
        bytes = MAX_OF(bytes, check_pass_bytes(&verifier->passes[mode]));
    }
    if (bytes > room) {
        snprintf(verification->text, sizeof verification->text,
                 "not compared with PyTorch, which would take %s of memory, where %s is allowed; a "
                 "smaller model of the same code can be",
                 text_bytes((double)bytes).text, text_bytes((double)room).text);
        return 0;
    }

    verifier->state = memory_allocate_aligned(model->state_count * sizeof(float), error);
    if (!verifier->state || model_initialise(model, 0, verifier->state, error) < 0)
        return -1;

    const int outcome = compare(verifier, error);
    if (outcome != 0)
        return outcome < 0 ? -1 : refuse(verifier, error);
    describe(verifier, verification);
    return 0;
}

static const char *obstacle(const struct exported *exported)
{
    if (!exported->has_check)
        return "the file has no check batch; stint.save stores one";
#ifndef STINT_ONEDNN
    return "this stint was built without oneDNN; run stint check with one that has it";
#else
    return NULL;
#endif
}

int verify_import(const struct model *model, struct verification *verification, struct error *error)
{
    *verification = (struct verification){0};
    if (!model->exported || !model->exported->file)
        return 0;
    if (model->exported->sees_ahead && sample_has_tokens(&model->form))
        return error_input(error,
                           "%s: the model sees later tokens, so it would read its targets in place "
                           "of predicting them: another last token changes its logits at earlier "
                           "places; give its attention a causal mask, and save it again",
                           model->exported->file->path);
    if (obstacle(model->exported)) {
        snprintf(verification->text, sizeof verification->text, "not compared with PyTorch, as %s",
                 obstacle(model->exported));
        return 0;
    }

    struct verifier verifier = {.model = *model,
                                .check = exported_check_read(model->exported, error)};
    if (!verifier.check)
        return -1;

    const int result =
        copy_tensors(&verifier, model, error) < 0 ? -1 : verify(&verifier, verification, error);
    for (int mode = 0; mode < EXPORTED_MODES; mode++)
        check_pass_release(&verifier.passes[mode]);
    free(verifier.state);
    free(verifier.tensors);
    free(verifier.model.tensors);
    exported_check_destroy(verifier.check);
    return result;
}
