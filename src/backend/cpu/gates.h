/* The two GELUs and SiLU, or their slopes, in forms that vectorise. Each is x times a gate between
 * 0 and 1. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_GATES_H
#define STINT_BACKEND_CPU_GATES_H

#include "backend/cpu/arithmetic.h"

#include <math.h>

enum {
    TERMS = 6
};

/* A function that goes from 0 to 1 as 1/2 + x P(x^2) / Q(x^2) does, and is there beyond its reach.
 * The coefficients, lowest first, are minimax fits. */
struct sigmoidal {
    float reach;
    float above[TERMS];
    float below[TERMS];
};

/* The normal distribution function, to 1.6e-7 in fp32. */
static const struct sigmoidal gelu_gate = {
    5.4F,
    {0.398942245F, 0.0333722803F, 0.00465085463F, 1.64322257e-4F, 6.36002695e-6F, 2.3386717e-8F},
    {1, 0.25031799F, 0.0283787177F, 0.00185898466F, 7.24003814e-5F, 1.21659099e-6F}};

/* The derivative of x times that, to 3.1e-7. */
static const struct sigmoidal gelu_slope = {
    6,
    {0.797884533F, -0.0307434359F, 0.014209173F, 2.41844362e-5F, 3.58505692e-5F, 1.90884982e-7F},
    {1, 0.294805701F, 0.041064702F, 0.00352876292F, 1.93519953e-4F, 8.88747436e-6F}};

INLINE float polynomial(const float *terms, float x)
{
    return terms[0] +
           x * (terms[1] + x * (terms[2] + x * (terms[3] + x * (terms[4] + x * terms[5]))));
}

INLINE float evaluate(const struct sigmoidal *function, float x)
{
    const float within =
        0.5F + x * polynomial(function->above, x * x) / polynomial(function->below, x * x);

    return pick(fabsf(x) > function->reach, x > 0 ? 1 : 0, within);
}

INLINE float gelu_of(float x, bool slope)
{
    return slope ? evaluate(&gelu_slope, x) : x * evaluate(&gelu_gate, x);
}

/* x times the sigmoid of `logit`. For its slope, `rise` is x times the logit's own. */
INLINE float sigmoid_gated(float x, float logit, float rise, bool slope)
{
    const float odds = decay(-fabsf(logit));
    const float larger = 1 / (1 + odds);
    const float smaller = odds * larger;
    const float gate = logit < 0 ? smaller : larger;

    return slope ? gate + pick(odds == 0, 0, rise * (smaller * larger)) : x * gate;
}

INLINE float silu_of(float x, bool slope)
{
    return sigmoid_gated(x, x, x, slope);
}

/* (1 + tanh(u)) / 2 is the sigmoid of 2 u. */
INLINE float gelu_tanh_of(float x, bool slope)
{
    const float linear = 1.59576912F;
    const float cubic = linear * 0.044715F;

    return sigmoid_gated(x, x * (linear + cubic * x * x), x * (linear + 3 * cubic * x * x), slope);
}

#endif
