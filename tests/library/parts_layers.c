#include "parts.h"

#include <math.h>

static size_t pixels_of(const struct stint_layer_call *call)
{
    return (size_t)call->samples * (size_t)call->in.height * (size_t)call->in.width;
}

static size_t values_of(const struct stint_layer_call *call)
{
    return pixels_of(call) * (size_t)call->in.channels;
}

/* The twin of linear, for each pixel. */
static enum stint_status affine_setup(struct stint_layer_setup *setup)
{
    const int asked = (int)stint_option_integer(setup->options, "outputs");
    const int extents[] = {asked ? asked : setup->data_outputs, setup->in.channels};
    const double spread = 1 / sqrt(setup->in.channels);

    setup->out.channels = extents[0];
    stint_layer_add_parameter(setup, "weight", 2, extents, STINT_INIT_UNIFORM, spread);
    stint_layer_add_parameter(setup, "bias", 1, extents, STINT_INIT_UNIFORM, spread);
    return fault_at("setup");
}

static enum stint_status affine_forward(const struct stint_layer_call *call)
{
    const size_t inputs = (size_t)call->in.channels;
    const size_t outputs = (size_t)call->out.channels;

    for (size_t at = 0; at < pixels_of(call) * outputs; at++) {
        double sum = call->parameters[1][at % outputs];

        for (size_t i = 0; i < inputs; i++)
            sum += (double)call->parameters[0][at % outputs * inputs + i] *
                   call->input[at / outputs * inputs + i];
        call->output[at] = (float)sum;
    }
    return fault_at(call->training ? "forward" : "evaluation");
}

static enum stint_status affine_backward(const struct stint_layer_call *call)
{
    const size_t inputs = (size_t)call->in.channels;
    const size_t outputs = (size_t)call->out.channels;

    for (size_t at = 0; at < pixels_of(call) * outputs; at++) {
        const float slope = call->output_gradient[at];

        call->parameter_gradients[1][at % outputs] += slope;
        for (size_t i = 0; i < inputs; i++) {
            const size_t weight = at % outputs * inputs + i;
            const size_t input = at / outputs * inputs + i;

            call->parameter_gradients[0][weight] += slope * call->input[input];
            call->input_gradient[input] += slope * call->parameters[0][weight];
        }
    }
    return fault_at("backward");
}

/* tanh of a polynomial, each of whose coefficients is a parameter. */
static enum stint_status series_setup(struct stint_layer_setup *setup)
{
    const double *starts;
    const size_t count = stint_option_reals(setup->options, "starts", &starts);

    for (size_t i = 0; i < count; i++)
        stint_layer_add_parameter(setup, (char[]){'c', (char)('0' + i), '\0'}, 1, (int[]){1},
                                  STINT_INIT_CONSTANT, starts[i]);
    return STINT_OK;
}

static enum stint_status series_forward(const struct stint_layer_call *call)
{
    const double *starts;
    const size_t count = stint_option_reals(call->options, "starts", &starts);

    for (size_t at = 0; at < values_of(call); at++) {
        double sum = 0;

        for (size_t i = count; i > 0; i--)
            sum = sum * call->input[at] + call->parameters[i - 1][0];
        call->output[at] = (float)tanh(sum);
    }
    return STINT_OK;
}

static enum stint_status series_backward(const struct stint_layer_call *call)
{
    const double *starts;
    const size_t count = stint_option_reals(call->options, "starts", &starts);

    for (size_t at = 0; at < values_of(call); at++) {
        double term = call->output_gradient[at] * (1 - (double)call->output[at] * call->output[at]);

        for (size_t i = 0; i < count; i++) {
            call->parameter_gradients[i][0] += (float)term;
            if (i + 1 < count)
                call->input_gradient[at] +=
                    (float)(term * (double)(i + 1) * call->parameters[i + 1][0]);
            term *= call->input[at];
        }
    }
    return STINT_OK;
}

/* Multiplies by noise in training, and is its own gradient. */
static enum stint_status shake(const struct stint_layer_call *call, const float *from, float *to)
{
    const size_t each = values_of(call) / (size_t)call->samples;
    const double width = call->training ? stint_option_real(call->options, "width") : 0;

    for (size_t at = 0; at < values_of(call); at++) {
        const double noise =
            stint_random(call->key, (size_t)call->first_sample + at / each, at % each);

        to[at] = (float)(from[at] * (1 + width * (noise - 0.5)));
    }
    if (stint_option_flag(call->options, "careless"))
        stint_option_real(call->options, "widht");
    return STINT_OK;
}

static enum stint_status shake_forward(const struct stint_layer_call *call)
{
    return shake(call, call->input, call->output);
}

static enum stint_status shake_backward(const struct stint_layer_call *call)
{
    return shake(call, call->output_gradient, call->input_gradient);
}

bool register_layers(void)
{
    const struct stint_layer layers[] = {
        {STINT_API_VERSION, "affine",
         OPTIONS({.name = "outputs", .type = STINT_OPTION_INTEGER, .fallback = "0"}), NULL,
         affine_setup, affine_forward, affine_backward},
        {STINT_API_VERSION, "series", OPTIONS({.name = "starts", .type = STINT_OPTION_REALS}), NULL,
         series_setup, series_forward, series_backward},
        {STINT_API_VERSION, "shake",
         OPTIONS({.name = "width", .fallback = "0.5", .most = 2},
                 {.name = "careless", .type = STINT_OPTION_FLAG, .fallback = "false"}),
         NULL, NULL, shake_forward, shake_backward},
    };

    return !stint_register_layer(&layers[0]) && !stint_register_layer(&layers[1]) &&
           !stint_register_layer(&layers[2]);
}
