#include "data/pass.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "cluster/signals.h"
#include "cluster/watchdog.h"
#include "data/data.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    /* These two are part of every run's result. */
    BLOCK_BYTES = 4 << 20,
    MIN_BLOCK_SAMPLES = 64,

    BLOCKS_PER_THREAD = 4,  /* in a round, after which the ranks merge what they have found */
    ROUND_BYTES = 16 << 20, /* of a rank's results */
    SECONDS_BETWEEN_NOTES = 10
};

struct block_result {
    uint64_t digest;
    struct moments moments[]; /* of the inputs' channels and then the targets', where wanted */
};

struct worker {
    struct augment_workspace *workspace;
    void *decoded;
    int64_t failed_block; /* the first, or INT64_MAX */
    struct error error;
};

struct pass {
    const struct data *data;
    const struct pass_request *request;
    struct set *files;
    int64_t block_samples;
    int64_t blocks;
    size_t channels[DATA_SIDES]; /* that have moments */
    size_t result_bytes;

    struct thread_pool *pool;
    struct worker *workers;
    int threads;
    int64_t round_blocks; /* of each rank */
    int64_t first_block;  /* of this rank, in the round at hand */

    /* This rank's, and then room for one of another's. As one piece, freeing them would teach
     * malloc() to keep that much in each thread's heap. */
    struct block_result **results;
};

/* One side of one block. */
struct reader {
    const struct pass *pass;
    struct worker *worker;
    enum data_side side;
    int64_t place; /* in the files, of the next sample that is read */
    int64_t own;   /* the set's first sample from there on */
    struct block_result *result;
};

static int decode(const struct reader *reader, const void *stored, size_t bytes,
                  struct error *error)
{
    const struct augment_request request = {.stored = stored, .bytes = bytes, .encoded = true};
    const struct pass *pass = reader->pass;

    if (augment_sample(pass->data->augment, reader->worker->workspace, &request,
                       reader->worker->decoded, error) == 0)
        return 0;
    set_blame(pass->files, reader->place, error);
    return -1;
}

/* False for a sample that is held out. */
static bool is_own(struct reader *reader)
{
    const struct data *data = reader->pass->data;
    const int set = reader->pass->request->set;
    const bool own = reader->own < data_samples(data, set) &&
                     data_sample_place(data, set, reader->own) == reader->place;

    reader->own += own;
    return own;
}

/* A sum does not depend on its order, and the seeds tie each sample to its place. */
static int take_sample(void *context, const void *values, size_t bytes, struct error *error)
{
    struct reader *reader = context;
    const struct pass *pass = reader->pass;
    const enum data_side side = reader->side;

    reader->result->digest +=
        XXH3_64bits_withSeed(values, bytes, (uint64_t)reader->place * DATA_SIDES + side);
    if (pass->channels[side] > 0 && is_own(reader)) {
        const struct side_shape extent = side_shape(&set_facts(pass->files)->shape, side);

        moments_add(reader->result->moments + (side == DATA_TARGETS ? pass->channels[0] : 0),
                    extent.channels, extent.places, extent.type, values);
    }
    if (side == DATA_INPUTS && reader->worker->decoded && decode(reader, values, bytes, error) < 0)
        return -1;

    reader->place++;
    return 0;
}

/* Samples that are held out go with the block before them. */
static int64_t block_start(const struct pass *pass, int64_t block)
{
    if (block == pass->blocks)
        return set_facts(pass->files)->samples;
    return block == 0
               ? 0
               : data_sample_place(pass->data, pass->request->set, block * pass->block_samples);
}

static int measure_samples(struct reader *reader, int64_t end, struct error *error)
{
    const struct pass *pass = reader->pass;
    struct moments *const all = reader->result->moments;

    for (; reader->place < end; reader->place++) {
        const bool own = is_own(reader);
        struct moments *const moments[DATA_SIDES] = {
            own && pass->channels[DATA_INPUTS] > 0 ? all : NULL,
            own && pass->channels[DATA_TARGETS] > 0 ? all + pass->channels[DATA_INPUTS] : NULL};

        if (set_measure(pass->files, reader->place, &reader->result->digest, moments, error) < 0)
            return -1;
    }
    return 0;
}

/* Targets other than real values are wholly in the fingerprint. */
static void read_block(void *context, size_t piece, int member)
{
    const struct pass *pass = context;
    struct worker *worker = &pass->workers[member];
    const int64_t block = pass->first_block + (int64_t)piece;
    const int64_t first = block_start(pass, block);
    const int64_t end = block_start(pass, block + 1);
    struct reader inputs = {
        pass, worker, DATA_INPUTS, first, block * pass->block_samples, pass->results[piece]};
    struct reader targets = {pass, worker, DATA_TARGETS, first, inputs.own, inputs.result};
    const bool is_real = set_facts(pass->files)->shape.target == TARGET_REAL;

    memset(inputs.result, 0, pass->result_bytes);
    if (worker->failed_block == INT64_MAX &&
        (set_facts(pass->files)->delivers
             ? measure_samples(&inputs, end, &worker->error)
             : set_read_run(pass->files, first, end - first, take_sample, &inputs,
                            is_real ? &targets : NULL, &worker->error)) < 0)
        worker->failed_block = block;
    watchdog_progress();
}

static int64_t blocks_from(const struct pass *pass, int64_t first)
{
    return MIN_OF(MAX_OF(pass->blocks - first, 0), pass->round_blocks);
}

static int read_share(struct pass *pass, int64_t first_block, struct error *error)
{
    const struct worker *failed = pass->workers;

    pass->first_block = first_block;
    thread_pool_run(pass->pool, pass->threads, (size_t)blocks_from(pass, first_block), read_block,
                    pass);

    for (int i = 1; i < pass->threads; i++)
        failed = pass->workers[i].failed_block < failed->failed_block ? &pass->workers[i] : failed;
    if (failed->failed_block == INT64_MAX)
        return 0;
    *error = failed->error;
    return -1;
}

/* Collective. */
static void merge_round(const struct pass *pass, int64_t first_block, uint64_t *digest)
{
    const struct cluster *cluster = pass->data->cluster;
    struct moments *const *moments = pass->request->moments;

    for (int rank = 0; rank < cluster->size; rank++) {
        const int64_t count = blocks_from(pass, first_block + rank * pass->round_blocks);

        for (int64_t i = 0; i < count; i++) {
            struct block_result *result =
                pass->results[rank == cluster->rank ? i : pass->round_blocks];

            cluster_broadcast(cluster, rank, result, pass->result_bytes);
            *digest += result->digest;
            moments_merge(moments[DATA_INPUTS], result->moments, pass->channels[DATA_INPUTS]);
            moments_merge(moments[DATA_TARGETS], result->moments + pass->channels[DATA_INPUTS],
                          pass->channels[DATA_TARGETS]);
        }
    }
}

/* Collective. A short pass is finished whatever comes, so that the stint takes its step. */
static int run_rounds(struct pass *pass, uint64_t *digest, struct error *error)
{
    const struct cluster *cluster = pass->data->cluster;
    const double start = clock_seconds();
    double noted = start;

    for (int64_t first = 0; first < pass->blocks; first += pass->round_blocks * cluster->size) {
        const double now = clock_seconds();
        const unsigned signals =
            cluster_any(cluster, now - start > SECONDS_BETWEEN_NOTES ? signals_received() : 0);

        if (signals) {
            error_describe(error, signals_status(signals),
                           "stopped by %s while verifying %s; the next stint begins that again",
                           signals_name(signals), set_origin(pass->files));
            log_note("%s", error->message);
            return -1;
        }
        if (now - noted > SECONDS_BETWEEN_NOTES) {
            log_note("verifying %s: %.0f%%", set_origin(pass->files),
                     100.0 * (double)first / (double)pass->blocks);
            noted = now;
        }

        if (cluster_agree(cluster,
                          read_share(pass, first + cluster->rank * pass->round_blocks, error),
                          error) < 0)
            return -1;
        merge_round(pass, first, digest);
    }
    return 0;
}

static size_t result_bytes(size_t channels)
{
    return sizeof(struct block_result) + channels * sizeof(struct moments);
}

static int64_t max_round_blocks(size_t block_bytes, int threads)
{
    return MAX_OF(MIN_OF(ROUND_BYTES / (int64_t)block_bytes, BLOCKS_PER_THREAD * (int64_t)threads),
                  1);
}

size_t pass_memory_bytes(const struct data *data)
{
    const struct sample_shape *shape = &data->schema.facts.shape;
    const size_t bytes = result_bytes((size_t)sample_channels(shape) +
                                      (shape->target == TARGET_REAL ? (size_t)shape->outputs : 0));

    return (size_t)(max_round_blocks(bytes, data_threads(data, data->cluster->cpus)) + 2) * bytes;
}

/* Collective. */
static void plan(struct pass *pass)
{
    const struct cluster *cluster = pass->data->cluster;
    const struct set_facts *facts = set_facts(pass->files);
    /* Not the mean size of encoded samples, in which those that are held out have a part. */
    const size_t sample_bytes =
        sample_input_bytes(facts->encoded ? data_sample_shape(pass->data) : &facts->shape);
    double threads = data_threads(pass->data, cluster->cpus);

    pass->block_samples =
        MAX_OF(BLOCK_BYTES / (int64_t)sample_bytes, facts->delivers ? 1 : MIN_BLOCK_SAMPLES);
    pass->blocks = DIVIDE_UP(data_samples(pass->data, pass->request->set), pass->block_samples);
    for (int side = 0; side < DATA_SIDES; side++) {
        if (pass->request->moments[side])
            pass->channels[side] = side_shape(&facts->shape, (enum data_side)side).channels;
    }
    pass->result_bytes = result_bytes(pass->channels[DATA_INPUTS] + pass->channels[DATA_TARGETS]);

    pass->threads = (int)threads;
    cluster_most(cluster, &threads, 1);
    pass->round_blocks = MIN_OF(max_round_blocks(pass->result_bytes, (int)threads),
                                DIVIDE_UP(pass->blocks, cluster->size));
    pass->threads = (int)MIN_OF(pass->threads, pass->round_blocks);
}

/* A cache that cannot keep the set needs room only for the pages under way, however large those
 * are.
 */
static int plan_cache(const struct pass *pass, struct error *error)
{
    const size_t budget = pass->data->sets[pass->request->set].budget;
    enum set_pace pace;

    if (set_plan(pass->files, budget, (struct set_access){0}, &pace, error) < 0)
        return -1;
    if (set_whole_bytes(pass->files) <= budget)
        return 0;

    const size_t needed = (size_t)MAX_OF(pass->threads / 2, 2) * set_reading_bytes(pass->files);
    return set_plan(pass->files, MIN_OF(budget, needed), (struct set_access){0}, &pace, error);
}

static int prepare(struct pass *pass, struct error *error)
{
    const struct data *data = pass->data;
    const bool decodes = pass->request->decodes && set_facts(pass->files)->encoded;

    if (!(pass->results = memory_allocate((size_t)pass->round_blocks + 1,
                                          sizeof(struct block_result *), error)) ||
        !(pass->workers = memory_allocate((size_t)pass->threads, sizeof *pass->workers, error)) ||
        (pass->threads > 1 && !(pass->pool = thread_pool_create(pass->threads, error))))
        return -1;

    for (int64_t i = 0; i <= pass->round_blocks; i++) {
        if (!(pass->results[i] = memory_allocate(1, pass->result_bytes, error)))
            return -1;
    }
    for (struct worker *worker = pass->workers; worker < pass->workers + pass->threads; worker++) {
        worker->failed_block = INT64_MAX;
        if (decodes && (!(worker->workspace = augment_workspace_create(error)) ||
                        !(worker->decoded = memory_allocate(
                              1, sample_input_bytes(data_sample_shape(data)), error))))
            return -1;
    }
    return plan_cache(pass, error);
}

int pass_run(struct data *data, const struct pass_request *request, uint64_t *digest,
             struct error *error)
{
    struct pass pass = {.data = data, .request = request, .files = data->sets[request->set].files};

    *digest = 0;
    plan(&pass);
    const int result = cluster_agree(data->cluster, prepare(&pass, error), error) < 0
                           ? -1
                           : run_rounds(&pass, digest, error);

    thread_pool_destroy(pass.pool);
    for (int i = 0; pass.workers && i < pass.threads; i++) {
        augment_workspace_destroy(pass.workers[i].workspace);
        free(pass.workers[i].decoded);
    }
    free(pass.workers);
    for (int64_t i = 0; pass.results && i <= pass.round_blocks; i++)
        free(pass.results[i]);
    free(pass.results);

    /* The pages' memory would stay with these threads' heaps, beside what the loader's then take.
     */
    set_rest(pass.files);
    malloc_trim(0);
    return result;
}
