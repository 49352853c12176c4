/* libstint: train from a program of your own, with your own hooks, layers, losses, metrics and
 * data. The manual is docs/library.md.
 *
 * A program that was built against one release runs with every later one of the same soname:
 * - A struct that you fill begins with `version`. Zero it, and set that to STINT_API_VERSION.
 * - A struct that stint hands you may gain members at its end, so never copy it or make one.
 * - An enum may gain values.
 *
 * A function that can fail returns a status, and stint_error() then says why. Your own functions do
 * likewise, through stint_fail(), and let no C++ exception out. "Collective." marks what all ranks
 * must call, in the same order. Register, join and train on the main thread. */
#ifndef STINT_H
#define STINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STINT_API_VERSION 1

/* How a command or a function ended. The values are the program's exit statuses. */
enum stint_status {
    STINT_OK = 0,
    STINT_FAILED = 1,       /* any failure not named below; a retry may help */
    STINT_BAD_INPUT = 2,    /* wrong command, config or data; a retry cannot help */
    STINT_DIVERGED = 3,     /* the loss or the weights are no longer finite */
    STINT_STOPPED = 4,      /* stopped on request, with a checkpoint; wants no other stint */
    STINT_DIFFERS = 5,      /* finished, but does not agree with compare.reference */
    STINT_CONTINUE = 75,    /* stopped with a checkpoint; wants another stint */
    STINT_INTERRUPTED = 130 /* Ctrl-C; a checkpoint was written */
};

/* The library's release, such as "0.1.0". */
const char *stint_version(void);

/* Why this thread's latest failure came about: one line, which lasts until the next. */
const char *stint_error(void);

/* Sets that text, as printf() would, and returns `status`: `return stint_fail(...)`. */
#ifdef __GNUC__
__attribute__((format(printf, 2, 3)))
#endif
enum stint_status
stint_fail(enum stint_status status, const char *format, ...);

/* A number in [0, 1) that depends on these three alone, on every machine. */
double stint_random(uint64_t key, uint64_t major, uint64_t minor);

/* The whole command line of the `stint` program, with all that you have registered. Returns the
 * exit status. */
int stint_main(int argc, char **argv);

/* ---- Ranks ---- */

/* Collective. Finds the other ranks that srun or mpirun has started, and from here on takes USR1,
 * USR2, TERM and INT as requests to stop. It starts MPI, unless you have. stint_run_train() joins
 * if you have not. */
enum stint_status stint_join(void);

/* Collective. Gives the signals back, so it is for a program that goes on to other things. MPI
 * lasts until the exit, unless it was you who started it. */
void stint_leave(void);

/* This process's number, from 0, and how many there are; 0 and 1 until it has joined. */
int stint_rank(void);
int stint_ranks(void);

/* Where rank 0's lines of progress and warning go, from any thread: by default to standard error,
 * and with NULL nowhere. */
void stint_set_log(void (*write)(const char *line, void *context), void *context);

/* ---- Hooks ---- */

enum stint_event_kind {
    STINT_ON_STINT_START = 1 << 0,
    STINT_ON_RUN_START = 1 << 1, /* in a stint that found no checkpoint of the run's own */
    STINT_ON_EPOCH_START = 1 << 2,
    STINT_ON_STEP_START = 1 << 3,
    STINT_ON_STEP_END = 1 << 4,
    STINT_ON_EPOCH_END = 1 << 5,
    STINT_ON_EVALUATION = 1 << 6, /* once a set is scored */
    STINT_ON_CHECKPOINT = 1 << 7, /* once it is durable */
    STINT_ON_RUN_END = 1 << 8,    /* after the final checkpoint */
    STINT_ON_STINT_END = 1 << 9   /* however it ends; too late to fail or stop it */
};

enum stint_where {
    STINT_RANK_ZERO,
    STINT_EACH_NODE, /* on its first rank */
    STINT_EACH_RANK
};

/* It lasts, as does the text that it yields, until the hook returns. */
struct stint_event;

struct stint_hook {
    int version;
    const char *name; /* for messages */
    unsigned events;  /* kinds, joined by | */
    enum stint_where where;
    void *context;

    /* A failure on any rank ends the stint on all. */
    enum stint_status (*call)(struct stint_event *event, void *context);
};

/* For every run that is created from now on, and for stint_main(). Hooks are called in the order in
 * which they were added. */
enum stint_status stint_register_hook(const struct stint_hook *hook);

enum stint_event_kind stint_event_kind_of(const struct stint_event *event);
const char *stint_event_folder(const struct stint_event *event);

/* Steps and epochs count from 1. At the start of either, it is the one that starts; otherwise the
 * latest, or 0. */
int64_t stint_event_step(const struct stint_event *event);
int64_t stint_event_epoch(const struct stint_event *event);
int64_t stint_event_steps(const struct stint_event *event); /* that the whole run is to take */

/* The loss at a step's end, and the learning rate at its start and end; NaN otherwise. */
double stint_event_loss(const struct stint_event *event);
double stint_event_rate(const struct stint_event *event);

/* Of an evaluation: its stream, such as "val" or "test"; a metric's value, or NaN if it has no such
 * metric; and the metrics' names, from index 0 until NULL. */
const char *stint_event_stream(const struct stint_event *event);
double stint_event_score(const struct stint_event *event, const char *metric);
const char *stint_event_metric(const struct stint_event *event, size_t index);

/* At a stint's end, how it ended. */
enum stint_status stint_event_status(const struct stint_event *event);

/* The number of values in the model's tensor of that name. If `capacity` has room for them, they
 * are copied, in PyTorch's order. A wrong name gives 0, and fails the hook. So does any name under
 * train.shard=all, where no rank has a whole tensor. */
size_t stint_event_tensor(struct stint_event *event, const char *name, float *values,
                          size_t capacity);

/* Records a value at this step, in the stream `user`. Only rank 0's is kept. A checkpoint's event
 * and the ends of run and stint come too late for it. A failure also fails the hook. */
enum stint_status stint_event_log(struct stint_event *event, const char *name, double value);

/* All ranks act on any rank's request before the next step. Stopping ends the stint with a
 * checkpoint and STINT_STOPPED. Finishing ends the run there, as early stopping does. */
void stint_event_stop(struct stint_event *event);
void stint_event_finish(struct stint_event *event);

/* Memory that belongs to the run. Each checkpoint holds rank 0's, and a stint begins with that on
 * every rank. It is cut or extended with zeros to `bytes`, and may move only then. NULL if it
 * fails, which fails the hook. */
void *stint_event_state(struct stint_event *event, const char *name, size_t bytes);
size_t stint_event_state_bytes(const struct stint_event *event, const char *name);

/* ---- Runs ---- */

struct stint_run;

/* For the config file at that path, which is read when the run trains. NULL if it fails. */
struct stint_run *stint_run_create(const char *config);
void stint_run_destroy(struct stint_run *run); /* accepts NULL */

/* As on the command line: "optimizer.lr=0.1" or "optimizer=adamw"; --stop-after, where a negative
 * number lifts the limit; and --from. */
enum stint_status stint_run_override(struct stint_run *run, const char *override);
void stint_run_stop_after(struct stint_run *run, int64_t steps);
enum stint_status stint_run_branch(struct stint_run *run, const char *checkpoint);

enum stint_status stint_run_add_hook(struct stint_run *run, const struct stint_hook *hook);

/* Collective, with one outcome. Carries out a stint: starts the run, or continues it.
 * stint_error() is then empty, unless it failed. It fails if one of the calls above has. */
enum stint_status stint_run_train(struct stint_run *run);

/* Where its latest stint left the run, on every rank. Before one, and after a failure, the texts
 * are empty and the step is 0. */
const char *stint_run_folder(const struct stint_run *run);
int64_t stint_run_step(const struct stint_run *run);
const char *stint_run_digest(const struct stint_run *run); /* of the weights */

/* The metric that chose best.h5, with its score and step, either of which may be NULL. NULL if
 * there is no best.h5. */
const char *stint_run_best(const struct stint_run *run, double *score, int64_t *step);

/* The latest value in the run's metrics.h5, such as that of "test" and "accuracy". */
enum stint_status stint_run_score(const struct stint_run *run, const char *stream,
                                  const char *metric, double *value);

/* ---- Parts: what a config can name once you have registered it ----
 *
 * Register the same parts on every rank, before anything trains. stint copies what you pass, apart
 * from what `context` points to. A name is up to 31 small letters, digits and _. */

enum stint_option_type {
    STINT_OPTION_REAL,
    STINT_OPTION_INTEGER,
    STINT_OPTION_FLAG,
    STINT_OPTION_TEXT,
    STINT_OPTION_REALS /* a list */
};

/* A key of a part's own. An array of them, which may be NULL, ends with one that has no name. It
 * has the version of its part. */
struct stint_option {
    const char *name;
    enum stint_option_type type;
    const char *fallback; /* the default, as a config would have it; NULL if a value is required */
    double least;         /* both 0 for no bounds */
    double most;
    const char *help;
};

/* The values that a config has given them. Asking for an option that the part lacks, or as another
 * type, gives 0 or "", and fails the function that asked. */
struct stint_options;

double stint_option_real(const struct stint_options *options, const char *name);
int64_t stint_option_integer(const struct stint_options *options, const char *name);
bool stint_option_flag(const struct stint_options *options, const char *name);
const char *stint_option_text(const struct stint_options *options, const char *name);
size_t stint_option_reals(const struct stint_options *options, const char *name,
                          const double **values);

/* Of one sample, whose values lie in this order, with the channels innermost. A vector is 1, 1, N.
 * This struct never grows. */
struct stint_shape {
    int height;
    int width;
    int channels;
};

enum stint_targets {
    STINT_CLASSES = 1 << 0, /* a sample has one of them */
    STINT_LABELS = 1 << 1,  /* it has any number of them */
    STINT_VALUES = 1 << 2   /* real numbers */
};

/* ---- Layers ---- */

struct stint_layer_setup {
    void *context;
    const struct stint_options *options;
    int data_outputs; /* the classes, labels or values that the model must end with */
    struct stint_shape in;
    struct stint_shape out; /* yours to change; at first as `in` */
};

enum stint_init {
    STINT_INIT_CONSTANT, /* every value is the `spread` */
    STINT_INIT_UNIFORM,  /* within it on either side of 0 */
    STINT_INIT_NORMAL    /* it is the deviation */
};

/* Gives the layer its next parameter, of up to 8, with 1 to 4 `extents`. A failure also fails the
 * setup. */
enum stint_status stint_layer_add_parameter(struct stint_layer_setup *setup, const char *name,
                                            int rank, const int *extents, enum stint_init init,
                                            double spread);

/* One slot's pass through a layer. Each activation holds `samples` samples, one after another. What
 * you are to write begins as zeros. */
struct stint_layer_call {
    void *context;
    const struct stint_options *options;
    struct stint_shape in;
    struct stint_shape out;
    int samples;
    bool training;

    /* In training, for stint_random(): a key for this run, layer and step, and the place in the
     * whole batch of the first sample. Otherwise both are 0. */
    uint64_t key;
    int first_sample;

    const float *const *parameters;
    const float *input;
    float *output; /* forward() writes it; backward() may read it */

    /* For backward() alone, which writes the last two. A parameter's is summed over the samples. */
    const float *output_gradient;
    float *input_gradient;
    float *const *parameter_gradients;
};

/* forward() and backward() are called from several threads at once. What they write must follow
 * from the call alone. */
struct stint_layer {
    int version;
    const char *name;
    const struct stint_option *options;
    void *context;

    enum stint_status (*setup)(struct stint_layer_setup *setup); /* may be NULL */
    enum stint_status (*forward)(const struct stint_layer_call *call);
    enum stint_status (*backward)(const struct stint_layer_call *call);
};

enum stint_status stint_register_layer(const struct stint_layer *layer);

/* ---- Losses and metrics ---- */

/* What the model gave for a sample, and what it should have. */
struct stint_sample {
    void *context;
    const struct stint_options *options;
    int count;            /* of outputs and of targets */
    const float *outputs; /* for classes and labels, logits */
    const float *targets; /* for classes, probabilities: a 1 among zeros, unless they are mixed */
    int label;            /* the likeliest class; -1 for labels and values */
};

/* compute() is called as a layer's forward() is. It gives the sample's loss, and its derivative by
 * each output. Real values are standardised here. */
struct stint_loss {
    int version;
    const char *name;
    const struct stint_option *options;
    void *context;
    enum stint_targets targets;

    enum stint_status (*compute)(const struct stint_sample *sample, double *loss, float *gradient);
};

enum stint_status stint_register_loss(const struct stint_loss *loss);

/* One evaluation of one set. */
struct stint_tally {
    void *context;
    const struct stint_options *options;
    int64_t samples; /* in the set */
    int count;       /* of each one's outputs */
    double sum;      /* yours; at first 0 */
    void *state;     /* yours; at first NULL */
};

/* All are called on rank 0, and add() for the samples in their order. Real values are in their own
 * units here. Only add() is required; without finish(), the score is `sum` over `samples`. */
struct stint_metric {
    int version;
    const char *name;
    const struct stint_option *options;
    void *context;
    unsigned targets; /* those that it suits, joined by |; 0 for all */
    bool higher_is_better;

    enum stint_status (*begin)(struct stint_tally *tally);
    enum stint_status (*add)(struct stint_tally *tally, const struct stint_sample *sample);
    enum stint_status (*finish)(struct stint_tally *tally, double *score);
    void (*release)(struct stint_tally *tally); /* always, unless begin() failed */
};

enum stint_status stint_register_metric(const struct stint_metric *metric);

/* ---- Data sources ---- */

/* One set from a source. open() fills in all from `samples` on. */
struct stint_set {
    void *context;
    const struct stint_options *options;
    const char *section; /* of the config, such as "data.val" */

    int64_t samples;
    struct stint_shape shape;
    bool pixels; /* an input is bytes from 0 to 255, and otherwise floats */
    enum stint_targets targets;
    int outputs;              /* classes, labels or values */
    const char *const *names; /* one for each output, or NULL; they last until close() */
    const char *fingerprint; /* or NULL: text that changes when the samples do; it lasts likewise */
    void *state;             /* yours */
};

/* open() is called on every rank, and read() from several threads at once. A sample must follow
 * from its index alone. Its target is an int32_t for classes, and otherwise `outputs` floats. */
struct stint_source {
    int version;
    const char *name;
    const struct stint_option *options;
    void *context;

    enum stint_status (*open)(struct stint_set *set);
    enum stint_status (*read)(const struct stint_set *set, int64_t index, void *input,
                              void *target);
    void (*close)(struct stint_set *set); /* unless open() failed; may be NULL */
};

enum stint_status stint_register_source(const struct stint_source *source);

#ifdef __cplusplus
}
#endif

#endif
