#include "backend/cuda/product/plans.h"

#include "backend/cuda/product/choose.h"
#include "backend/cuda/product/libraries.h"
#include "backend/cuda/product/parts.h"
#include "base/log.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

#define FORMAT "stint-plans"
#define VERSION 2

struct entry {
    struct shape_key key;
    struct op op; /* the first of its shape, which the plan points to */
    size_t first; /* that operation's place in the program */
    struct chosen chosen;
};

struct plans {
    struct provider *providers[PROVIDER_COUNT]; /* NULL until a product needs one */
    struct entry **entries;                     /* one for each distinct shape */
    size_t entry_count;
    size_t entry_capacity;
    struct entry *(*by_op)[MAX_PARTS];
    json_t *record;
    char *text; /* of the record */
};

/* What is needed only while choosing. */
struct planner {
    const struct product_options *options;
    const char *described_device;
    char libraries[128];
    struct rehearsal *rehearsal;
    json_t *entries;      /* their indices by key */
    json_t *stored;       /* choices by key; NULL if none hold here */
    bool fuses_nothing;   /* they are of version 1 */
    json_t *unrepeatable; /* arrays of choices by key */
};

static void read_stored(struct planner *planner)
{
    json_t *record = json_loads(planner->options->plans, 0, NULL);
    json_t *choices = NULL;
    const char *format;
    const char *processor;
    const char *libraries;
    int version = 0;

    if (json_unpack(record, "{s:s, s:i, s:s, s:s, s:o}", "format", &format, "version", &version,
                    "processor", &processor, "libraries", &libraries, "plans", &choices) != 0 ||
        strcmp(format, FORMAT) != 0 || version < 1 || version > VERSION) {
        log_note("the run's stored plans are damaged, or from a newer stint; choosing anew");
        choices = NULL;
    } else if (strcmp(processor, planner->options->processor) != 0 ||
               strcmp(libraries, planner->libraries) != 0) {
        log_note("the run's stored plans are for %s with %s; choosing anew for %s with %s",
                 processor, libraries, planner->options->processor, planner->libraries);
        choices = NULL;
    }

    planner->stored = json_incref(choices);
    planner->fuses_nothing = choices && version == 1;
    if (choices)
        json_object_update(planner->unrepeatable, json_object_get(record, "unrepeatable"));
    json_decref(record);
}

static int write_text(struct plans *plans, struct error *error)
{
    json_t *choices = json_object_get(plans->record, "plans");
    int result = 0;

    for (size_t index = 0; index < plans->entry_count && result == 0; index++) {
        const struct entry *entry = plans->entries[index];

        result = json_object_set(choices, entry->key.text,
                                 entry->chosen.plan ? entry->chosen.choice : json_null());
    }
    free(plans->text);
    plans->text = result == 0 ? json_dumps(plans->record, 0) : NULL;
    return plans->text ? 0 : error_plan_memory(error);
}

static int write_record(struct plans *plans, const struct planner *planner, struct error *error)
{
    plans->record =
        json_pack("{s:s, s:i, s:s, s:s, s:{}}", "format", FORMAT, "version", VERSION, "processor",
                  planner->options->processor, "libraries", planner->libraries, "plans");
    if (json_object_size(planner->unrepeatable) > 0 &&
        json_object_set(plans->record, "unrepeatable", planner->unrepeatable) != 0)
        return error_plan_memory(error);
    return write_text(plans, error);
}

static void note_unfused(const struct entry *entry, const char *reason)
{
    log_note("'%s' runs in several steps, which is slower: %s", entry->key.text, reason);
}

static const struct provider *provider_for(struct plans *plans, const struct planner *planner,
                                           const struct op *op, struct error *error)
{
    const int index =
        op_is_convolution(op) || shape_is_attention(op) ? PROVIDER_CUDNN : PROVIDER_LINEAR;
    const struct provider_type *type = provider_types[index];

    if (plans->providers[index])
        return plans->providers[index];

    struct provider *provider = memory_allocate(1, type->provider_size, error);

    if (!provider)
        return NULL;

    *provider = (struct provider){.type = type,
                                  .precision = planner->options->precision,
                                  .exact = planner->options->exact,
                                  .capability = planner->options->capability,
                                  .workers = planner->options->workers};
    plans->providers[index] = provider;
    return type->open(provider, planner->described_device, error) == 0 ? provider : NULL;
}

/* A fused product may be left without a plan. */
static int choose_first(struct entry *entry, const struct planner *planner,
                        const struct search *search, struct error *error)
{
    const bool timed = planner->options->autotune && planner->rehearsal;
    struct search first = *search;

    first.forgives = shape_is_fused(search->op);

    const enum outcome outcome = choose_anew(&entry->chosen, &first, timed, error);

    if (outcome != OUTCOME_REFUSED)
        return outcome;
    if (first.forgives) {
        note_unfused(entry, error->message);
        return 0;
    }

    error->status = STINT_BAD_INPUT;
    error_prepend(error, "%s has no plan that will do for '%s' on this GPU: ",
                  search->provider->type->name, entry->key.text);
    error_append(error, "; try a smaller train.micro_batch, or another train.precision");
    return -1;
}

static int follow_or_choose(struct entry *entry, const struct planner *planner,
                            const struct search *search, struct error *error)
{
    json_t *choice = json_object_get(planner->stored, entry->key.text);

    if ((json_is_null(choice) || planner->fuses_nothing) && shape_is_fused(search->op))
        return 0;
    if (planner->stored) {
        const enum outcome outcome = choice ? choose_given(&entry->chosen, search, choice, error)
                                            : outcome_refused(error, "there is none");

        if (outcome != OUTCOME_REFUSED)
            return outcome;
        log_note("cannot use a stored plan for '%s': %s; choosing anew", entry->key.text,
                 error->message);
    }
    return choose_first(entry, planner, search, error);
}

static int choose(struct entry *entry, const struct planner *planner,
                  const struct provider *provider, const struct op *op, struct error *error)
{
    json_t *earlier = json_object_get(planner->unrepeatable, entry->key.text);
    const size_t known = json_array_size(earlier);
    const struct search search = {provider, op, planner->rehearsal,
                                  known > 0 ? json_incref(earlier) : json_array()};
    int result = search.unrepeatable ? follow_or_choose(entry, planner, &search, error)
                                     : error_plan_memory(error);
    const int found = (int)(json_array_size(search.unrepeatable) - known);

    if (result == 0 && found > 0) {
        log_note("passing over %d of %s's plans for '%s', whose bits differ from run to run", found,
                 provider->type->name, entry->key.text);
        if (json_object_set(planner->unrepeatable, entry->key.text, search.unrepeatable) != 0)
            result = error_plan_memory(error);
    }
    json_decref(search.unrepeatable);
    return result;
}

/* A handle may allocate on its first use for a plan, which must not happen during a capture.
 * Choosing has used the first worker's. */
static int warm_up(const struct planner *planner, const struct product_plan *plan,
                   struct error *error)
{
    for (int worker = 1; plan && planner->rehearsal && worker < planner->options->workers; worker++)
        if (rehearsal_run(planner->rehearsal, plan, worker, error) != OUTCOME_DONE)
            return -1;
    return 0;
}

static struct entry *entry_for(struct plans *plans, const struct planner *planner,
                               const struct op *op, size_t index, struct error *error)
{
    const struct shape_key key = shape_key(op, planner->options->precision);
    const json_t *known = json_object_get(planner->entries, key.text);

    if (known)
        return plans->entries[json_integer_value(known)];

    if (memory_reserve(&plans->entries, &plans->entry_capacity, plans->entry_count + 1,
                       sizeof(struct entry *), error) != 0)
        return NULL;
    if (json_object_set_new(planner->entries, key.text,
                            json_integer((json_int_t)plans->entry_count)) != 0) {
        (void)error_plan_memory(error);
        return NULL;
    }

    const struct provider *provider = provider_for(plans, planner, op, error);
    struct entry *entry = provider ? memory_allocate(1, sizeof *entry, error) : NULL;

    if (!entry)
        return NULL;

    *entry = (struct entry){.key = key, .op = *op, .first = index};
    plans->entries[plans->entry_count++] = entry;
    if (choose(entry, planner, provider, &entry->op, error) != 0 ||
        warm_up(planner, entry->chosen.plan, error) != 0)
        return NULL;
    return entry;
}

static bool has_products(const struct product_options *options)
{
    struct op parts[MAX_PARTS];

    for (size_t index = 0; index < options->op_count; index++)
        if (product_parts(&options->ops[index], parts) > 0)
            return true;
    return false;
}

static int plan_all(struct plans *plans, struct planner *planner, struct error *error)
{
    const struct product_options *options = planner->options;

    if (products_libraries(planner->libraries, sizeof planner->libraries, error) != 0)
        return -1;

    planner->entries = json_object();
    planner->unrepeatable = json_object();
    if (!planner->entries || !planner->unrepeatable)
        return error_plan_memory(error);
    if (options->plans)
        read_stored(planner);

    if (!planner->described_device) {
        planner->rehearsal = rehearsal_create(options, error);
        if (!planner->rehearsal)
            return -1;
    }

    for (size_t index = 0; index < options->op_count; index++) {
        struct op parts[MAX_PARTS];
        const int count = product_parts(&options->ops[index], parts);

        for (int part = 0; part < count; part++) {
            struct entry *entry = entry_for(plans, planner, &parts[part], index, error);

            plans->by_op[index][shape_is_fused(&parts[part]) ? PART_FUSED : part] = entry;
            if (!entry) {
                error_prepend(error, "%s: ", options->ops[index].layer);
                return -1;
            }
        }
    }
    return write_record(plans, planner, error);
}

struct plans *plans_create(const struct product_options *options, const char *described_device,
                           struct error *error)
{
    struct planner planner = {.options = options, .described_device = described_device};
    struct plans *plans = memory_allocate(1, sizeof *plans, error);

    if (!plans)
        return NULL;

    plans->by_op = memory_allocate(options->op_count, sizeof *plans->by_op, error);

    int result = plans->by_op ? 0 : -1;

    if (result == 0 && has_products(options))
        result = plan_all(plans, &planner, error);

    rehearsal_destroy(planner.rehearsal);
    json_decref(planner.entries);
    json_decref(planner.stored);
    json_decref(planner.unrepeatable);
    if (result == 0)
        return plans;

    plans_destroy(plans);
    return NULL;
}

void plans_destroy(struct plans *plans)
{
    if (!plans)
        return;

    for (size_t index = 0; index < plans->entry_count; index++) {
        chosen_clear(&plans->entries[index]->chosen);
        free(plans->entries[index]);
    }

    for (int index = 0; index < PROVIDER_COUNT; index++) {
        if (plans->providers[index])
            provider_types[index]->close(plans->providers[index]);
        free(plans->providers[index]);
    }
    free(plans->entries);
    free(plans->by_op);
    json_decref(plans->record);
    free(plans->text);
    free(plans);
}

const struct product_plan *plans_get(const struct plans *plans, size_t op, int part)
{
    const struct entry *entry = plans->by_op[op][part];

    return entry ? entry->chosen.plan : NULL;
}

bool plans_first_fused(const struct plans *plans, size_t op)
{
    return plans_get(plans, op, PART_FUSED) && plans->by_op[op][PART_FUSED]->first == op;
}

int plans_unfuse(struct plans *plans, size_t op, const char *reason, struct error *error)
{
    struct entry *entry = plans->by_op[op][PART_FUSED];

    note_unfused(entry, reason);
    chosen_clear(&entry->chosen);
    return write_text(plans, error);
}

const char *plans_text(const struct plans *plans)
{
    return plans->text;
}

size_t plans_workspace_bytes(const struct plans *plans)
{
    size_t most = 0;

    for (size_t index = 0; index < plans->entry_count; index++) {
        const struct product_plan *plan = plans->entries[index]->chosen.plan;

        most = MAX_OF(most, plan ? plan->workspace_bytes : 0);
    }
    return most;
}
