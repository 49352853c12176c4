/* stint pack: turns users' files into shards. */
#include "cli/command.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/source_options.h"
#include "data/image/image.h"
#include "data/pack/masks.h"
#include "data/pack/tokens.h"
#include "data/tokens/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEFAULT_SHARD_MEGABYTES = 64,
    MAX_SHARD_MEGABYTES = 16000,
    MAX_THREADS = 1024,
    BAR_WIDTH = 24
};

static const double SECONDS_BETWEEN_BARS = 0.1;
static const double SECONDS_BETWEEN_LINES = 15;

enum {
    OPTION_LABELS = 256,
    OPTION_MASKS,
    OPTION_CATEGORIES,
    OPTION_GROUP,
    OPTION_TARGET_KIND,
    OPTION_CLASSES_FROM,
    OPTION_SHARD_SIZE,
    OPTION_LABELS_HEADER,
    OPTION_KEEP_ROW_NUMBERS,
    OPTION_RESIZE,
    OPTION_TOKENS,
    OPTION_QUALITY,
    OPTION_THREADS
};

static const struct option pack_options[] = {
    {"output", required_argument, NULL, 'o'},
    {"labels", required_argument, NULL, OPTION_LABELS},
    {"masks", required_argument, NULL, OPTION_MASKS},
    {"categories", required_argument, NULL, OPTION_CATEGORIES},
    {"target-kind", required_argument, NULL, OPTION_TARGET_KIND},
    {"classes-from", required_argument, NULL, OPTION_CLASSES_FROM},
    {"shard-size", required_argument, NULL, OPTION_SHARD_SIZE},
    {"group", required_argument, NULL, OPTION_GROUP},
    SOURCE_OPTIONS,
    {"labels-header", required_argument, NULL, OPTION_LABELS_HEADER},
    {"keep-row-numbers", no_argument, NULL, OPTION_KEEP_ROW_NUMBERS},
    {"tokens", required_argument, NULL, OPTION_TOKENS},
    {"resize", required_argument, NULL, OPTION_RESIZE},
    {"quality", required_argument, NULL, OPTION_QUALITY},
    {"threads", required_argument, NULL, OPTION_THREADS},
    {0},
};

struct display {
    bool terminal;
    double started; /* when the first sample was packed */
    double shown;
};

static void print_packed(const struct display *display, int64_t done, int64_t total, double now)
{
    const double part = (double)done / (double)MAX_OF(total, done);
    char bar[BAR_WIDTH + 1] = "";

    memset(bar, '#', (size_t)(part * BAR_WIDTH));
    if (display->terminal)
        fprintf(stderr, "[%-*s] ", BAR_WIDTH, bar);
    fprintf(stderr, "packed %s of %s", text_count(done).text, text_count(total).text);
    if (now > display->started)
        fprintf(stderr, ", %s left",
                text_duration((now - display->started) * (1 - part) / part).text);
}

static void show_progress(void *context, int64_t done, int64_t total)
{
    struct display *display = context;
    const double now = clock_seconds();
    const double pause = display->terminal ? SECONDS_BETWEEN_BARS : SECONDS_BETWEEN_LINES;
    const bool starting = total > 0 && display->started == 0;

    if (starting)
        display->started = now;
    if (now - display->shown < pause && !(starting && display->terminal))
        return;
    display->shown = now;

    fputs(display->terminal ? "\r\033[K" : "", stderr);
    if (total > 0)
        print_packed(display, done, total, now);
    else
        fprintf(stderr, "read %s labels", text_count(done).text);
    fputs(display->terminal ? "" : "\n", stderr);
}

static int parse_count(const char *name, int most, int *count, struct error *error)
{
    int64_t value;

    if (!text_to_integer(optarg, &value) || value < 1 || value > most)
        return error_input(error, "%s is '%s', but must be a whole number from 1 to %d", name,
                           optarg, most);
    *count = (int)value;
    return 0;
}

static int parse_shard_size(size_t *bytes, struct error *error)
{
    char *end;
    const double megabytes = strtod(optarg, &end);

    if (*end || !(megabytes > 0 && megabytes <= MAX_SHARD_MEGABYTES))
        return error_input(error,
                           "--shard-size is '%s', but must be a number of megabytes, up to %d",
                           optarg, MAX_SHARD_MEGABYTES);
    *bytes = (size_t)(megabytes * 1e6 + 0.5);
    return 0;
}

static int take_option(int option, struct pack_request *request, struct error *error)
{
    struct source_options *options = &request->options;

    switch (option) {
    case 'o':
        request->folder = optarg;
        return 0;
    case OPTION_LABELS:
        request->labels = optarg;
        return 0;
    case OPTION_TARGET_KIND:
        request->target_kind = optarg;
        return 0;
    case OPTION_CLASSES_FROM:
        request->classes_from = optarg;
        return 0;
    case OPTION_SHARD_SIZE:
        return parse_shard_size(&request->shard_bytes, error);
    case OPTION_GROUP:
        options->tag_columns[TAG_GROUP] = optarg;
        return 0;
    case OPTION_CATEGORIES:
        return names_add(&options->categories, optarg, error);
    case OPTION_LABELS_HEADER:
        return source_option_choice("--labels-header", "yes", "no", &request->labels_header, error);
    case OPTION_KEEP_ROW_NUMBERS:
        request->keeps_row_numbers = true;
        return 0;
    case OPTION_RESIZE:
        return parse_count("--resize", IMAGE_MAX_SIDE, &options->short_side, error);
    case OPTION_QUALITY:
        return parse_count("--quality", 100, &options->quality, error);
    case OPTION_THREADS:
        return parse_count("--threads", MAX_THREADS, &options->threads, error);
    default:
        return option == '?' ? -1 : source_option(options, option, error);
    }
}

/* The name of an option that is neither for all packing nor among `heeded`, which ends with 0. */
static const char *name_if_idle(int option, const int *heeded)
{
    const struct option *row = pack_options;

    while (row->name && row->val != option)
        row++;
    while (*heeded && *heeded != option)
        heeded++;
    return *heeded || option == 'o' || option == OPTION_SHARD_SIZE ? NULL : row->name;
}

static int parse(const struct command *command, int argc, char **argv, struct pack_request *request,
                 struct token_sources *tokens, const char **masks, struct error *error)
{
    static const int for_tokens[] = {OPTION_TOKENS, OPTION_CLASSES_FROM, 0};
    static const int for_masks[] = {OPTION_MASKS, OPTION_TARGET_KIND, OPTION_CHANNELS, 0};
    const char *idle = NULL;
    const char *idle_for_masks = NULL;

    for (int option;
         (option = command_option(command, argc, argv, ":o:", pack_options, error)) != -1;) {
        if (option == OPTION_TOKENS)
            tokens->format = optarg;
        else if (option == OPTION_MASKS)
            *masks = optarg;
        else if (take_option(option, request, error) < 0)
            return -1;
        idle = idle ? idle : name_if_idle(option, for_tokens);
        idle_for_masks = idle_for_masks ? idle_for_masks : name_if_idle(option, for_masks);
    }

    if (*masks && idle_for_masks)
        return error_input(error, "--%s has no effect with --masks; leave it out", idle_for_masks);
    tokens->paths = argv + optind;
    tokens->count = argc - optind;
    if (tokens->format && idle)
        return error_input(error, "--%s has no effect with --tokens; leave it out", idle);
    if (tokens->format ? tokens->count < 1 : tokens->count != 1)
        return command_misuse(command, error, "name one file or folder to pack");
    if (!request->folder || !request->folder[0])
        return command_misuse(command, error, "name a folder for the shards with -o");
    if (request->options.quality > 0 && request->options.short_side == 0)
        return command_misuse(command, error, "--quality needs --resize");
    request->source = argv[optind];
    return 0;
}

static void print_columns(const struct pack_summary *summary)
{
    const struct {
        int count;
        const char *what;
    } rows[] = {{summary->kinds[COLUMN_CATEGORY], "of categories"},
                {summary->kinds[COLUMN_DATE], "of dates"},
                {summary->with_missing, "with missing values"}};
    bool is_first = true;

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i].count == 0)
            continue;
        if (is_first)
            printf(" (%d column%s %s", rows[i].count, text_plural(rows[i].count), rows[i].what);
        else
            printf(", %d %s", rows[i].count, rows[i].what);
        is_first = false;
    }
    fputs(is_first ? "" : ")", stdout);
}

static void print_summary(const char *folder, const struct pack_summary *summary)
{
    static const char *const types[] = {
        [INPUT_BYTES] = "uint8", [INPUT_FLOATS] = "float32", [INPUT_DOUBLES] = "float64"};
    const struct writer_summary *written = &summary->written;

    printf("%s: %s%s ", folder, written->existed ? "packed already, " : "",
           text_count(written->samples).text);
    if (summary->encoding == INPUT_ENCODED)
        printf("picture%s", text_plural(written->samples));
    else
        printf("sample%s of", text_plural(written->samples));
    for (int axis = 0; axis < summary->rank; axis++)
        printf(" %s%d", axis > 0 ? "x " : "", summary->extents[axis]);
    if (summary->encoding != INPUT_ENCODED)
        printf(" %s", types[summary->encoding]);
    print_columns(summary);

    printf(", %s", labelling_describe(summary->target, summary->outputs).text);
    printf(", %s in %s shard%s", text_bytes((double)written->bytes).text,
           text_count(written->totals.shards).text, text_plural(written->totals.shards));
    if (summary->skipped > 0)
        printf("; skipped %s %s%s", text_count(summary->skipped).text,
               summary->encoding == INPUT_ENCODED ? "file" : "row", text_plural(summary->skipped));
    putchar('\n');
}

static void print_tokens(const char *folder, const struct token_summary *summary)
{
    const struct writer_summary *written = &summary->written;

    printf("%s: %s%s token%s, ", folder, written->existed ? "packed already, " : "",
           text_count(written->samples).text, text_plural(written->samples));
    if (summary->unit == TOKENS_IDS)
        printf("with ids up to %d", summary->vocabulary - 1);
    else
        printf("a vocabulary of %s %s", text_count(summary->vocabulary).text,
               token_unit_names[summary->unit]);
    printf(", %s in %s shard%s\n", text_bytes((double)written->bytes).text,
           text_count(written->totals.shards).text, text_plural(written->totals.shards));
}

static void print_masks(const char *folder, const struct mask_summary *summary)
{
    const struct writer_summary *written = &summary->written;

    printf("%s: %s%s sample%s of", folder, written->existed ? "packed already, " : "",
           text_count(written->samples).text, text_plural(written->samples));
    for (int axis = 3 - summary->rank; axis < 3; axis++) {
        printf(" %d", (int)summary->least[axis]);
        if (summary->most[axis] > summary->least[axis])
            printf("-%d", (int)summary->most[axis]);
        fputs(axis < 2 ? " x" : "", stdout);
    }
    printf(" with %d channel%s, ", summary->channels, text_plural(summary->channels));
    if (summary->target == TARGET_CLASS)
        printf("masks of labels");
    else
        printf("fields of %d real value%s", summary->target_channels,
               text_plural(summary->target_channels));
    printf(", %s in %s shard%s\n", text_bytes((double)written->bytes).text,
           text_count(written->totals.shards).text, text_plural(written->totals.shards));
}

static int run(const struct command *command, int argc, char **argv)
{
    struct display display = {.terminal = isatty(STDERR_FILENO), .shown = clock_seconds()};
    struct pack_request request = {
        .shard_bytes = DEFAULT_SHARD_MEGABYTES * (size_t)1000000,
        .progress = {show_progress, &display},
    };
    struct pack_summary summary = {0};
    struct token_sources tokens = {0};
    struct token_summary token_summary = {0};
    const char *masks = NULL;
    struct mask_summary mask_summary = {0};
    struct error error;
    int result = parse(command, argc, argv, &request, &tokens, &masks, &error);

    if (result == 0 && masks)
        result = pack_masks(&request, masks, &mask_summary, &error);
    else if (result == 0 && tokens.format)
        result = pack_tokens(&request, &tokens, &token_summary, &error);
    else if (result == 0 && (result = pack(&request, &summary, &error)) < 0 && !request.labels &&
             request.options.targets.count == 0 && file_exists(request.source))
        pack_suggest_tokens(request.source, &error);

    source_options_clear(&request.options);
    if (result < 0)
        return command_fail(&error);

    if (display.terminal)
        fputs("\r\033[K", stderr);
    if (masks)
        print_masks(request.folder, &mask_summary);
    else if (tokens.format)
        print_tokens(request.folder, &token_summary);
    else
        print_summary(request.folder, &summary);
    return STINT_OK;
}

const struct command pack_command = {
    .name = "pack",
    .usage = "SOURCE -o DIR [--labels FILE] [--masks DIR] [--target COLUMN] ...",
    .summary = "Turn images, text, tables or arrays into HDF5 shards.",
    .details =
        "SOURCE is a folder with a folder of JPEG, PNG or TIFF files for each class; an IDX,\n"
        ".npy, CSV or TSV file, plain or gzipped; a .npz; or HDF5 records or a data frame.\n\n"
        "  -o, --output DIR        a new or empty folder for the shards\n"
        "  --labels FILE           a label for each sample, in an IDX, .npy or text file\n"
        "  --input NAME             which array of a .npz, or which table of an HDF5 file\n"
        "  --target-kind KIND      class, real, multi_label or soft (default: as the labels look)\n"
        "  --classes-from DIR      number the classes as this packed training set does\n"
        "  --shard-size MB         the most that one shard holds (default: 64)\n\n"
        "Tables. A COLUMN is a name, a number from 1 or a range; separate several with commas.\n"
        "  --target COLUMN         the column of labels, in SOURCE or else in the file of labels\n"
        "  --drop COLUMN           leave a column out\n"
        "  --categories COLUMN      take numbers, such as postcodes, for categories as text is\n"
        "  --dates ORDER            day-first or month-first, for dates such as 01/02/2024\n"
        "  --keep-row-numbers      take ids, and columns that count the rows, as inputs too\n"
        "  --name COLUMN           the column that names the samples, for stint predict\n"
        "  --group COLUMN          the column of groups that a split keeps together\n"
        "  --header yes|no         whether the first row names the columns\n"
        "  --labels-header yes|no  the same for the file of labels\n"
        "  --decimal comma|point   what numbers such as 1,234 mean\n\n"
        "Segmentation and fields. SOURCE is a folder of PNG, JPEG, TIFF, NIfTI or .npy files.\n"
        "  --masks DIR             a mask or a field for each, under the same name\n\n"
        "Tokens, for a language model. Several files, or a folder's, are joined.\n"
        "  --tokens KIND           characters or bytes of text; uint16 or uint32 for raw ids\n\n"
        "Arrays of images:\n"
        "  --channels first|last   N,C,H,W or N,H,W,C, where the shape does not tell\n\n"
        "Folders of images:\n"
        "  --resize PIXELS         shrink larger pictures to this short side\n"
        "  --quality N             of a JPEG that was shrunk, from 1 to 100 (default: 90)\n"
        "  --threads N             that check and shrink pictures (default: every processor)\n",
    .run = run,
};
