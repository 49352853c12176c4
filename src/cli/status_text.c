/* What `stint status` prints for people: all about one run, or a table of many. */
#include "cli/status.h"

#include "base/memory.h"
#include "base/phase_timer.h"
#include "base/text.h"
#include "cli/table_fit.h"
#include "cli/terminal.h"
#include "track/fields.h"

#include <fnmatch.h>
#include <math.h>
#include <time.h>

enum {
    MAX_STINTS = 12,     /* that are listed */
    MAX_VALUE_BYTES = 40 /* of a config's value in a table */
};

static struct phrase count_in(const json_t *object, const char *key)
{
    return text_count((int64_t)number_in(object, key));
}

static struct phrase score_in(const json_t *object, const char *key)
{
    const double score = number_in(object, key);
    const bool plain = score == 0 || (fabs(score) >= 1e-3 && fabs(score) < 1e6);
    struct phrase phrase = {"-"};

    if (has_number(object, key))
        snprintf(phrase.text, sizeof phrase.text, plain ? "%.4f" : "%.3e", score);
    return phrase;
}

static struct phrase goodput_of(const json_t *run)
{
    struct phrase phrase = {"-"};

    if (has_number(run, "goodput"))
        snprintf(phrase.text, sizeof phrase.text, "%.1f%%", 100 * number_in(run, "goodput"));
    return phrase;
}

static const char *remark_on_state(const json_t *run)
{
    if (has_state(run, "finished") && json_is_true(json_object_get(run, "stopped_early")))
        return " (stopped early)";
    if (has_state(run, "failed") && number_in(last_stint_of(run), "status") == STINT_DIVERGED)
        return " (diverged)";
    return "";
}

static json_t *labelled(json_t *table, const char *label)
{
    table_row(table);
    table_cell(table, "%s", label);
    return table;
}

static void add_best(json_t *table, const json_t *best)
{
    if (json_is_object(best))
        table_cell(labelled(table, "best"), "%s %s %s at step %s", text_in(best, "stream", ""),
                   text_in(best, "metric", ""), score_in(best, "score").text,
                   count_in(best, "step").text);
}

static json_t *faults_of(const json_t *run)
{
    json_t *faults = json_array();
    const char *task;
    json_t *best;

    json_array_append(faults, json_object_get(json_object_get(run, "best"), "fault"));
    json_object_foreach(json_object_get(run, "best_by_task"), task, best)
    {
        json_array_append(faults, json_object_get(best, "fault"));
    }
    return faults;
}

static void add_faults(json_t *table, const json_t *run)
{
    json_t *faults = faults_of(run);

    for (size_t i = 0; i < json_array_size(faults); i++)
        table_cell(labelled(table, "fault"), "%s", json_string_value(json_array_get(faults, i)));
    json_decref(faults);
}

/* The usual metrics come first, and those of single classes or channels are left out. */
static void add_scores(json_t *table, const char *stream, json_t *scores)
{
    json_t *ordered =
        json_pack("{s:O*, s:O*, s:O*}", "loss", json_object_get(scores, "loss"), "dice",
                  json_object_get(scores, "dice"), "accuracy", json_object_get(scores, "accuracy"));
    char text[1024] = "";
    const char *name;
    json_t *value;

    json_object_update(ordered, scores);
    json_object_del(ordered, "step");
    json_object_foreach(ordered, name, value)
    {
        const size_t used = strlen(text);

        if (fnmatch("@(dice|iou|rmse)_+([0-9])", name, FNM_EXTMATCH) == 0)
            continue;
        snprintf(text + used, sizeof text - used, "%s%s %s", used > 0 ? ", " : "", name,
                 score_in(ordered, name).text);
    }
    table_cell(labelled(table, stream), "%s at step %s", text, count_in(scores, "step").text);
    json_decref(ordered);
}

static void add_times(json_t *table, const json_t *run)
{
    const json_t *seconds = json_object_get(run, "seconds");
    char text[256] = "";
    double total = 0;

    for (int phase = 0; phase < PHASE_COUNT; phase++)
        total += number_in(seconds, phase_names[phase]);
    if (total <= 0)
        return;

    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        const size_t used = strlen(text);

        snprintf(text + used, sizeof text - used, "%s%s %.0f%%", phase > 0 ? ", " : "",
                 phase_names[phase], 100 * number_in(seconds, phase_names[phase]) / total);
    }
    table_cell(labelled(table, "goodput"), "%s of %s allocated", goodput_of(run).text,
               text_duration(number_in(run, "allocated_seconds")).text);
    table_cell(labelled(table, "time"), "%s", text);
}

static void print_facts(const json_t *run, FILE *output)
{
    const double steps = number_in(run, "steps");
    json_t *table = json_array();
    const char *name;
    json_t *value;

    table_cell(labelled(table, "state"), "%s%s", text_in(run, "state", ""), remark_on_state(run));
    table_cell(labelled(table, "step"), "%s of %s (%.0f%%)", count_in(run, "step").text,
               count_in(run, "steps").text,
               steps > 0 ? floor(100 * number_in(run, "step") / steps) : 0);
    if (number_in(run, "seconds_left") > 0)
        table_cell(labelled(table, "left"), "about %s of training",
                   text_duration(number_in(run, "seconds_left")).text);

    add_best(table, json_object_get(run, "best"));
    json_object_foreach(json_object_get(run, "best_by_task"), name, value)
    {
        if (!json_equal(value, json_object_get(run, "best")))
            add_best(table, value);
    }
    add_faults(table, run);
    json_object_foreach(json_object_get(run, "scores"), name, value)
    {
        add_scores(table, name, value);
    }

    add_times(table, run);
    if (text_in(run, "parent", NULL))
        table_cell(labelled(table, "parent"), "%s", text_in(run, "parent", ""));
    if (text_in(run, "digest", NULL))
        table_cell(labelled(table, "digest"), "%s at step %s", text_in(run, "digest", ""),
                   count_in(run, "checkpoint_step").text);
    table_print(table, output);
}

static void add_stint(json_t *table, const json_t *stint, size_t number)
{
    const time_t started = (time_t)number_in(stint, "started");
    const double first = number_in(stint, "first_step");
    const double last = number_in(stint, "last_step");
    char date[32] = "";
    struct tm parts;

    if (localtime_r(&started, &parts))
        strftime(date, sizeof date, "%F %R", &parts);

    table_row(table);
    table_cell(table, "%zu", number);
    table_cell(table, "%s", text_in(stint, "job", "-"));
    table_cell(table, "%s", date);
    table_cell(table, "%s",
               text_duration(number_in(stint, "updated") - number_in(stint, "started")).text);
    table_cell(table, "%.0f", number_in(stint, "ranks"));
    if (last >= first)
        table_cell(table, "%.0f-%.0f", first, last);
    else
        table_cell(table, "none");
    table_cell(table, "%.0f", fmax(0, number_in(stint, "reached_step") - fmax(last, first - 1)));
    table_cell(table, "%s", text_in(stint, "ended", "(running)"));
}

static void print_stints(const json_t *stints, FILE *output)
{
    static const char *const headings[] = {"stint", "job",   "started", "took",
                                           "ranks", "steps", "lost",    "ended"};
    const size_t count = json_array_size(stints);
    const size_t skipped = count > MAX_STINTS ? count - MAX_STINTS : 0;
    json_t *table = json_array();

    table_row(table);
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        table_cell(table, "%s", headings[i]);
    for (size_t i = skipped; i < count; i++)
        add_stint(table, json_array_get(stints, i), i + 1);

    fputc('\n', output);
    table_print(table, output);
    if (skipped > 0)
        fprintf(output, "--json lists the %zu before these too\n", skipped);
}

void status_print_run(const json_t *run, int width, FILE *output)
{
    print_facts(run, output);
    status_print_loss(run, width, output);
    print_stints(json_object_get(run, "stints"), output);
}

/* An object with every key that any of the rows has in its `member`. */
static json_t *keys_within(const json_t *rows, const char *member)
{
    json_t *keys = json_object();

    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_update_missing(keys, json_object_get(json_array_get(rows, i), member));
    return keys;
}

static void add_heading(json_t *table, json_t *roles, const char *heading, enum column_role role)
{
    table_cell(table, "%s", heading);
    json_array_append_new(roles, json_integer(role));
}

static void add_headings(json_t *table, json_t *roles, json_t *keys, enum column_role role)
{
    const char *key;
    json_t *unused;

    json_object_foreach(keys, key, unused)
    {
        add_heading(table, roles, key, role);
    }
}

/* Of a long value the end is shown, which is where paths differ. */
static void add_settings(json_t *table, json_t *keys, const json_t *config)
{
    const char *key;
    json_t *unused;

    json_object_foreach(keys, key, unused)
    {
        const char *value = text_in(config, key, "-");
        const size_t cut = MAX_OF(strlen(value), MAX_VALUE_BYTES) - MAX_VALUE_BYTES;

        table_cell(table, "%s%s", cut > 0 ? "..." : "", value + cut);
    }
}

static void add_results(json_t *table, json_t *names, const json_t *results)
{
    const char *name;
    json_t *unused;

    json_object_foreach(names, name, unused)
    {
        const json_t *spread = json_object_get(results, name);

        if (has_number(spread, "std"))
            table_cell(table, "%s ± %s", score_in(spread, "mean").text,
                       score_in(spread, "std").text);
        else if (has_number(spread, "mean"))
            table_cell(table, "%s", score_in(spread, "mean").text);
        else
            table_cell(table, "%s", score_in(results, name).text);
    }
}

static void print_runs(const json_t *runs, const json_t *differences, int width, FILE *output)
{
    static const struct {
        const char *text;
        enum column_role role;
    } headings[] = {{"state", COLUMN_STATE},
                    {"step", COLUMN_PROGRESS},
                    {"left", COLUMN_PROGRESS},
                    {"stints", COLUMN_DETAIL},
                    {"goodput", COLUMN_DETAIL}};
    json_t *roles = json_pack("[i]", COLUMN_NAME);
    json_t *results = keys_within(runs, "results");
    json_t *keys = json_object();
    json_t *table = labelled(json_array(), "run");

    for (size_t i = 0; i < json_array_size(differences); i++)
        json_object_set_new(keys, json_string_value(json_array_get(differences, i)), json_null());
    add_headings(table, roles, keys, COLUMN_KEY);
    add_headings(table, roles, results, COLUMN_RESULT);
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        add_heading(table, roles, headings[i].text, headings[i].role);

    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        const double left = number_in(run, "seconds_left");

        add_settings(labelled(table, text_in(run, "name", "")), keys,
                     json_object_get(run, "config"));
        add_results(table, results, json_object_get(run, "results"));
        table_cell(table, "%s%s", text_in(run, "state", ""), remark_on_state(run));
        table_cell(table, "%.0f/%.0f", number_in(run, "step"), number_in(run, "steps"));
        table_cell(table, "%s", left > 0 ? text_duration(left).text : "-");
        table_cell(table, "%zu", json_array_size(json_object_get(run, "stints")));
        table_cell(table, "%s", goodput_of(run).text);
    }
    table_print_fitted(table, roles, width, output);
    json_decref(results);
    json_decref(keys);
}

static void print_folds(const json_t *groups, int width, FILE *output)
{
    json_t *roles = json_pack("[i]", COLUMN_NAME);
    json_t *results = keys_within(groups, "results");
    json_t *keys = keys_within(groups, "config");
    json_t *table = labelled(json_array(), "folds finished");
    bool steered = false;

    add_headings(table, roles, keys, COLUMN_KEY);
    add_headings(table, roles, results, COLUMN_RESULT);
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);

        table_row(table);
        table_cell(table, "%.0f of %.0f", number_in(group, "finished"), number_in(group, "folds"));
        add_settings(table, keys, json_object_get(group, "config"));
        add_results(table, results, json_object_get(group, "results"));
        steered |= json_is_true(json_object_get(group, "steered_by_fold"));
    }

    fputs("\nmean ± standard deviation across folds\n", output);
    table_print_fitted(table, roles, width, output);
    if (steered)
        fputs("These folds' own scores stopped their training or set its rate,\nso they are not "
              "independent of it.\n",
              output);
    json_decref(results);
    json_decref(keys);
}

static void print_faults(const json_t *runs, FILE *output)
{
    json_t *table = json_array();

    for (size_t i = 0; i < json_array_size(runs); i++)
        add_faults(table, json_array_get(runs, i));
    if (json_array_size(table) > 0)
        fputc('\n', output);
    table_print(table, output);
}

void status_print_run_table(const json_t *table, int width, FILE *output)
{
    print_runs(json_object_get(table, "runs"), json_object_get(table, "differences"), width,
               output);
    print_faults(json_object_get(table, "runs"), output);
    if (json_array_size(json_object_get(table, "folds")) > 0)
        print_folds(json_object_get(table, "folds"), width, output);
}
