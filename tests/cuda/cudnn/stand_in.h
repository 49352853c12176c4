/* A stand-in for cuDNN's graph API on the emulated GPU, for single 2-D convolutions and for graphs
 * of matrix products, functions and reductions. It computes from the descriptors alone, and aborts
 * on a breach of the manual's rules.
 *
 * STAND_IN_CUDNN_VERSION in the environment sets the version that it reports. */
#ifndef STINT_TESTS_CUDNN_STAND_IN_H
#define STINT_TESTS_CUDNN_STAND_IN_H

#include "cuda/matrix.h"
#include "cuda/workspace.h"

#include <cudnn.h>

#define expect(condition, ...)                                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            emulator_refuse("cuDNN: " __VA_ARGS__);                                                \
    } while (0)

enum {
    MAX_STEPS = 24,
    MAX_VALUES = MAX_STEPS,
    MAX_SETTINGS = 8,
    MAX_TURNS = 4
};

enum role {
    X,
    W,
    Y,
    ROLES
};

/* Indices into dimensions and strides. */
enum {
    N,
    C,
    HEIGHT,
    WIDTH,
    AXES
};

struct tensor {
    int64_t id;
    int64_t alignment;
    enum element element; /* fp32 for indices and truth values too, which are virtual */
    bool is_virtual;
    bool is_by_value;
    int64_t dimensions[AXES];
    int64_t strides[AXES];
};

struct window {
    bool flipped;
    int64_t before[2];
    int64_t after[2];
    int64_t stride[2];
    int64_t dilation[2];
};

enum port {
    PORT_FIRST,
    PORT_SECOND,
    PORT_TEST,
    PORT_RESULT,
    PORTS
};

/* An operation that is no convolution. An absent tensor has no alignment. */
struct step {
    cudnnBackendDescriptorType_t type;
    int32_t mode; /* of a function or a reduction */
    int64_t axis;
    struct tensor tensors[PORTS];
};

struct steps {
    int count;
    struct step list[MAX_STEPS];
};

/* Steps, or else a convolution. */
struct problem {
    const struct steps *steps;
    enum role result;
    struct tensor tensors[ROLES];
    struct window window;
    float alpha;
    float beta;
};

/* An engine has one knob, the turn of its sums, from 1 to MAX_TURNS. Higher is faster. */
#define TURN_KNOB CUDNN_KNOB_TYPE_SPLIT_K_SLC

struct engine {
    cudnnBackendHeurMode_t mode; /* the heuristics that offer it */
    cudnnBackendNumericalNote_t note;
    int64_t workspace_bytes;
    float milliseconds;
    cudnnStatus_t finalizing; /* what becomes of a plan for it */
    cudnnStatus_t executing;
};

extern const struct engine engines[];
extern const int64_t engine_count;

struct setting {
    cudnnBackendAttributeName_t name;
    int64_t count;
    union {
        int32_t enumerator;
        float real;
        int64_t integers[MAX_VALUES];
        void *pointers[MAX_VALUES];
    };
};

/* Finalizing works out, from the settings, those of the fields after them that its type has. */
struct descriptor {
    cudnnBackendDescriptorType_t type;
    bool finalized;
    int setting_count;
    struct setting settings[MAX_SETTINGS];

    struct tensor tensor;
    struct step step;
    struct problem problem;
    int64_t engine;
    int64_t turn;
    bool has_run;
};

/* A required attribute of a descriptor that is being finalized, or has been. */
const struct setting *setting_of(const struct descriptor *descriptor,
                                 cudnnBackendAttributeName_t name);

/* One that may be absent; or NULL. */
const struct setting *find_setting(const struct descriptor *descriptor,
                                   cudnnBackendAttributeName_t name);

cudnnStatus_t descriptor_interpret(struct descriptor *descriptor);

/* For a step's own descriptor; false for any other. */
bool step_interpret(struct descriptor *descriptor);

/* Of an operation graph. They last as long as the process, as a recorded launch may. */
const struct steps *steps_interpret(const struct descriptor *graph);

/* Of a plan. One whose graph reshapes a tensor keeps that in its workspace, unless it is "atomic".
 */
int64_t plan_workspace_bytes(const struct descriptor *plan);

static inline int64_t tensor_span(const struct tensor *tensor)
{
    int64_t span = 1;

    for (int axis = 0; axis < AXES; axis++)
        span += (tensor->dimensions[axis] - 1) * tensor->strides[axis];
    return span;
}

/* Returns the status, having kept the reason for cudnnGetLastErrorString(). */
cudnnStatus_t decline(cudnnStatus_t status, const char *reason);

struct job {
    struct problem problem;
    void *memory[ROLES];
    void *step_memory[MAX_STEPS][PORTS];
    float step_scalars[MAX_STEPS][PORTS];
    struct workspace workspace;
    const struct engine *engine;
    int64_t turn;
};

/* Each sum starts at its term number `turn`. */
void steps_compute(const struct job *job, int64_t turn);

emulator_task job_compute;

#endif
