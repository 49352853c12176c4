#include "jobs/train/check_pass.h"

#include "backend/backend.h"
#include "graph/compile.h"
#include "graph/ops/ports.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t reserve(size_t *total, struct shape shape)
{
    const size_t offset = *total;

    *total += ROUND_UP((size_t)shape_count(&shape), OP_ALIGNMENT / sizeof(float));
    return offset;
}

static int add_input(struct check_pass *pass, int index, struct shape shape)
{
    pass->input_offsets[index] = reserve(&pass->input_count, shape);
    return graph_load(pass->graph, floats_at(SPACE_INPUT, pass->input_offsets[index]), ELEMENT_F32,
                      shape);
}

static void add_output(struct check_pass *pass, int index, int value,
                       const struct exported_array *expected)
{
    const struct shape shape = graph_shape(pass->graph, value);

    if (!value || !expected->values)
        return;
    if (!shape_equal(shape, expected->shape)) {
        graph_fail(pass->graph,
                   "for its check batch the model's graph gives a tensor of shape %s, but PyTorch "
                   "gave %s; "
                   "look for a branch on the batch size",
                   shape_text(shape).text, shape_text(expected->shape).text);
        return;
    }

    pass->expected[index] = expected;
    pass->output_offsets[index] = reserve(&pass->output_count, shape);
    graph_store(pass->graph, value, floats_at(SPACE_OUTPUT, pass->output_offsets[index]));
    if (pass->mode == EXPORTED_TRAINING)
        graph_seed(pass->graph, value, add_input(pass, 2, shape));
}

/* A model that takes the target is trained on its loss, and the rest of its outputs may count too.
 */
static void add_outputs(struct check_pass *pass, const int *outputs)
{
    const struct exported_array *expected = pass->check->outputs[pass->mode];
    const bool has_loss = pass->check->input_count > 1;
    int objective = 0;

    for (int i = TRANSLATION_MAX_OUTPUTS - 1; has_loss && i >= 0; i--)
        objective = outputs[i] && graph_shape(pass->graph, outputs[i]).rank == 0 ? i : objective;

    if (pass->mode == EXPORTED_TRAINING || !has_loss) {
        add_output(pass, objective, outputs[objective], expected);
        return;
    }
    for (int i = 0; i < MIN_OF(pass->check->output_counts[pass->mode], TRANSLATION_MAX_OUTPUTS);
         i++)
        add_output(pass, i, outputs[i], &expected[i]);
}

int check_pass_build(struct check_pass *pass, const struct model *model,
                     const struct exported_check *check, enum exported_mode mode,
                     struct error *error)
{
    const bool trains = mode == EXPORTED_TRAINING;

    *pass = (struct check_pass){
        model, check, mode, graph_create(PRECISION_FP32, error),
        .momenta = memory_allocate((size_t)model->tensor_count, sizeof(float), error)};
    if (!pass->graph || !pass->momenta)
        return -1;

    pass->graph->for_cpu = true;
    struct translation translation = {mode, (int)check->inputs[0].shape.extents[0],
                                      .derandomizes = true, .momenta = pass->momenta};
    for (int i = 0; i < model->tensor_count; i++)
        pass->momenta[i] = NAN;
    for (int i = 0; i < MIN_OF(check->input_count, 2); i++)
        translation.inputs[i] = add_input(pass, i, check->inputs[i].shape);
    translate(model, pass->graph, &translation);
    add_outputs(pass, translation.outputs);
    return graph_compile(
        pass->graph,
        (struct compile_options){0, trains, trains ? RECOMPUTE_BLOCKS : RECOMPUTE_NOTHING},
        &pass->lowered);
}

void check_pass_release(struct check_pass *pass)
{
    graph_destroy(pass->graph);
    free(pass->lowered.ops);
    free(pass->momenta);
}

/* The back end may keep the weights in another layout too. */
size_t check_pass_bytes(const struct check_pass *pass)
{
    return pass->lowered.scratch_bytes +
           sizeof(float) * (2 * pass->model->state_count + pass->model->running_end +
                            pass->input_count + pass->output_count);
}

static void fill_inputs(const struct check_pass *pass, float *inputs)
{
    const struct exported_check *check = pass->check;

    for (int i = 0; i < MIN_OF(check->input_count, 2); i++)
        memcpy(inputs + pass->input_offsets[i], check->inputs[i].values,
               (size_t)check->inputs[i].count * sizeof(float));
    for (size_t i = pass->input_offsets[2]; pass->input_offsets[2] > 0 && i < pass->input_count;
         i++)
        inputs[i] = exported_cotangent((int64_t)(i - pass->input_offsets[2]));
}

static int run_on(struct backend *backend, const struct check_pass *pass,
                  const struct bindings *bindings, struct error *error)
{
    struct program *program = backend->type->compile(
        backend, &(struct program_options){pass->lowered.ops, pass->lowered.op_count}, error);

    if (!program)
        return -1;
    backend->type->refresh(program, bindings->spaces[SPACE_STATE]);
    backend->type->run(program, STREAM_MAIN, 0, program->op_count, bindings);

    const int result = backend_finish(backend, error);
    backend->type->discard(program);
    return result;
}

static float *allocate(size_t count, struct error *error)
{
    return memory_allocate_aligned(count * sizeof(float) + OP_ALIGNMENT, error);
}

int check_pass_run(const struct check_pass *pass, float *state, struct check_results *results,
                   struct error *error)
{
    const struct cluster alone = cluster_alone();
    const bool trains = pass->mode == EXPORTED_TRAINING;
    struct backend *backend = backend_create(
        &(struct backend_options){&alone, DEVICE_CPU, PRECISION_FP32, .exact = true, .threads = 1},
        error);
    float *scratch = allocate(DIVIDE_UP(pass->lowered.scratch_bytes, sizeof(float)), error);
    float *inputs = allocate(pass->input_count, error);
    struct step_controls controls = {0};
    int result = -1;

    *results = (struct check_results){allocate(pass->output_count, error),
                                      allocate(trains ? pass->model->running_end : 0, error)};
    if (backend && scratch && inputs && results->outputs && results->tensors) {
        fill_inputs(pass, inputs);
        result = run_on(backend, pass,
                        &(struct bindings){{[SPACE_SCRATCH] = scratch,
                                            [SPACE_STATE] = state,
                                            [SPACE_RESULT] = results->tensors,
                                            [SPACE_INPUT] = inputs,
                                            [SPACE_OUTPUT] = results->outputs,
                                            [SPACE_CONTROLS] = &controls},
                                           .training = trains},
                        error);
    }

    free(inputs);
    free(scratch);
    backend_destroy(backend);
    if (result < 0)
        check_results_release(results);
    return result;
}

void check_results_release(struct check_results *results)
{
    free(results->outputs);
    free(results->tensors);
}
