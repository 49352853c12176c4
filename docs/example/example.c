/* The whole `stint` command line, with a data source, a layer and a hook of its own. */
#include <stdio.h>
#include <stint.h>

/* Points on a board of 3 by 3 squares. A point's class is the colour of its square. */
static enum stint_status board_open(struct stint_set *set)
{
    set->samples = stint_option_integer(set->options, "samples");
    set->shape = (struct stint_shape){1, 1, 2};
    set->targets = STINT_CLASSES;
    set->outputs = 2;
    return STINT_OK;
}

static enum stint_status board_read(const struct stint_set *set, int64_t index, void *input,
                                    void *target)
{
    const uint64_t key = (uint64_t)stint_option_integer(set->options, "key");
    float *point = input;

    for (int axis = 0; axis < 2; axis++)
        point[axis] = (float)(3 * stint_random(key, (uint64_t)index, (uint64_t)axis));
    *(int32_t *)target = ((int)point[0] + (int)point[1]) % 2;
    return STINT_OK;
}

/* A ReLU that learns its slope below zero. */
static enum stint_status prelu_setup(struct stint_layer_setup *setup)
{
    return stint_layer_add_parameter(setup, "weight", 1, (int[]){1}, STINT_INIT_CONSTANT,
                                     stint_option_real(setup->options, "slope"));
}

static int64_t values_of(const struct stint_layer_call *call)
{
    return (int64_t)call->samples * call->in.height * call->in.width * call->in.channels;
}

static enum stint_status prelu_forward(const struct stint_layer_call *call)
{
    for (int64_t i = 0; i < values_of(call); i++)
        call->output[i] = call->input[i] * (call->input[i] > 0 ? 1 : call->parameters[0][0]);
    return STINT_OK;
}

static enum stint_status prelu_backward(const struct stint_layer_call *call)
{
    for (int64_t i = 0; i < values_of(call); i++) {
        const float x = call->input[i];

        call->input_gradient[i] = call->output_gradient[i] * (x > 0 ? 1 : call->parameters[0][0]);
        call->parameter_gradients[0][0] += x > 0 ? 0 : call->output_gradient[i] * x;
    }
    return STINT_OK;
}

/* Logs a moving average of the loss, which lives on through every stop. */
static enum stint_status smooth(struct stint_event *event, void *context)
{
    double *average = stint_event_state(event, "average", sizeof *average);

    (void)context;
    if (!average)
        return STINT_FAILED;
    *average += (stint_event_loss(event) - *average) * (stint_event_step(event) == 1 ? 1 : 0.05);
    return stint_event_log(event, "smooth_loss", *average);
}

int main(int argc, char **argv)
{
    const struct stint_source board = {
        .version = STINT_API_VERSION,
        .name = "board",
        .options =
            (struct stint_option[]){{.name = "samples", .type = STINT_OPTION_INTEGER},
                                    {.name = "key", .type = STINT_OPTION_INTEGER, .fallback = "1"},
                                    {0}},
        .open = board_open,
        .read = board_read,
    };
    const struct stint_layer prelu = {
        .version = STINT_API_VERSION,
        .name = "prelu",
        .options = (struct stint_option[]){{.name = "slope", .fallback = "0.25"}, {0}},
        .setup = prelu_setup,
        .forward = prelu_forward,
        .backward = prelu_backward,
    };
    const struct stint_hook hook = {.version = STINT_API_VERSION,
                                    .name = "smooth",
                                    .events = STINT_ON_STEP_END,
                                    .call = smooth};

    if (stint_register_source(&board) || stint_register_layer(&prelu) ||
        stint_register_hook(&hook)) {
        fprintf(stderr, "%s\n", stint_error());
        return STINT_FAILED;
    }
    return stint_main(argc, argv);
}
