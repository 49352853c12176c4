#include "support/unit.h"

#include "config/config.h"

#include <stdio.h>

static const char *const names[] = {"sgd", "adam"};

static const struct config_key keys[] = {
    {.name = "optimizer.name",
     .type = CONFIG_CHOICE,
     .fallback = "sgd",
     .choices = CONFIG_CHOICES(names)},
    {.name = "optimizer.lr",
     .type = CONFIG_REAL,
     .fallback = "0.5",
     .most = 10.1,
     .aliases = "learning_rate"},
    {.name = "optimizer.nesterov",
     .type = CONFIG_FLAG,
     .fallback = "false",
     .only_with = "optimizer.name=sgd"},
    {.name = "data.train.path", .type = CONFIG_PATH, .traits = CONFIG_REQUIRED | CONFIG_FREE},
    {.name = "data.val.path", .type = CONFIG_PATH, .traits = CONFIG_FREE},
    {.name = "data.cache", .type = CONFIG_BYTES, .fallback = "1k"},
    {.name = "model.hidden", .type = CONFIG_INTEGERS, .fallback = "[8]", .least = 1, .most = 99},
    {.name = "run.threads", .type = CONFIG_INTEGER, .traits = CONFIG_AUTO, .fallback = "auto"},
    {0},
};

static config_schema schema = {keys, NULL};

#define PATH "data: {train: {path: x}}\n"

static struct config *try_load(const char *yaml, char *override, struct error *error)
{
    scratch_file("optimizer/adam.yaml", "name: adam\n");
    scratch_file("optimizer/slow.yaml", "optimizer:\n  lr: 0.001\n");
    return config_load(schema, scratch_file("a.yaml", yaml).text, override != NULL, &override,
                       error);
}

TEST(each_way_of_writing_a_value_gives_that_value)
{
    static const struct {
        const char *yaml;
        char *override;
        const char *key;
        const char *text;
    } cases[] = {
        {PATH, NULL, "optimizer.lr", "0.5"},
        {PATH "optimizer: {lr: 1e-3}", NULL, "optimizer.lr", "0.001"},
        {PATH "optimizer: {lr: '1E-5'}", NULL, "optimizer.lr", "1.0e-05"},
        {PATH "optimizer.lr: .25 # dotted", NULL, "optimizer.lr", "0.25"},
        {PATH "optimizer:\n  lr:\n", NULL, "optimizer.lr", "0.5"},
        {"\xef\xbb\xbf---\r\ndata:\r\n  train:\r\n    path: x\r\n\r\n---\r\n", NULL,
         "data.train.path", "x"},
        {PATH "optimizer: {nesterov: Yes, name: SGD}", NULL, "optimizer.nesterov", "true"},
        {PATH "run: {threads: 1_000}", NULL, "run.threads", "1000"},
        {PATH "run: {threads: 1e3}", NULL, "run.threads", "1000"},
        {PATH "run: {threads: 010}", NULL, "run.threads", "10"},
        {PATH "run: {threads: 9007199254740993}", NULL, "run.threads", "9007199254740993"},
        {PATH "model:\n  hidden:\n  - 3\n  - 4\n", NULL, "model.hidden", "[3, 4]"},
        {PATH "model: {hidden: []}", NULL, "model.hidden", "[]"},
        {"data: {train: &a {path: x}, val: *a}", NULL, "data.val.path", "x"},
        {"data: {train: &a {path: x}, val: {path: y, <<: *a}}", NULL, "data.val.path", "y"},
        {PATH, "data.cache=1.5 GB", "data.cache", "1500000000"},
        {PATH, "data.cache=2M", "data.cache", "2097152"},
        {PATH, "optimizer.lr=10.1", "optimizer.lr", "10.1"},
        {PATH, "+optimizer.lr=2", "optimizer.lr", "2"},
        {PATH, "model.hidden=5,6", "model.hidden", "[5, 6]"},
        {PATH, "data.val.path=a: b #c", "data.val.path", "a: b #c"},
        {PATH, "optimizer={lr: 3}", "optimizer.lr", "3"},
        {PATH "optimizer: {lr: 2}", "optimizer.lr=null", "optimizer.lr", "0.5"},
        {PATH "optimizer: {lr: 2, nesterov: true}", "optimizer=adam", "optimizer.lr", "0.5"},
        {PATH, "optimizer=slow", "optimizer.lr", "0.001"},
        {PATH "defaults: [optimizer: slow, _self_]", NULL, "optimizer.lr", "0.001"},
        {PATH "optimizer: {lr: 2}\ndefaults: [optimizer: slow]", NULL, "optimizer.lr", "2"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        struct config *config = try_load(cases[i].yaml, cases[i].override, &error);

        assert_succeeds(config, error);
        assert_string_equal(config_text(config, cases[i].key), cases[i].text);
        config_destroy(config);
    }
}

TEST(each_mistake_is_named_with_its_place)
{
    static const struct {
        const char *yaml;
        char *override;
        const char *message;
    } cases[] = {
        {"", NULL, "a.yaml: data.train.path is missing"},
        {"just words", NULL, "a.yaml:1: expected lines of 'key: value'"},
        {PATH "optimizer:\n  learning_rate: 1", NULL,
         "a.yaml:3: unknown key 'optimizer.learning_rate'; did you mean 'optimizer.lr'?"},
        {PATH "optimiser: {lr: 1}", NULL,
         "a.yaml:2: unknown key 'optimiser'; did you mean 'optimizer'?"},
        {PATH, "lr=1", "argument 'lr=1': unknown key 'lr'; did you mean 'optimizer.lr'?"},
        {PATH "optimizer: {lr: 1e-3x}", NULL,
         "a.yaml:2: optimizer.lr must be a number, not '1e-3x'"},
        {PATH "optimizer: {lr: nan}", NULL, "must be a number"},
        {PATH "optimizer:\n  lr: 0,05", NULL, "write decimals with a point"},
        {PATH "optimizer: {lr: 0,05}", NULL, "write decimals with a point"},
        {PATH "optimizer: {lr: -1}", NULL, "must be at least 0"},
        {PATH "optimizer: {lr: [1]}", NULL, "takes one value, not a list"},
        {PATH "optimizer: {name: lion}", NULL, "the choices are sgd, adam"},
        {PATH "optimizer: sgd", NULL, "write, for example, {name: sgd}"},
        {PATH "optimizer: {lr:1}", NULL, "with a colon and a space"},
        {PATH "optimizer:\n\tlr: 1", NULL, "indent with spaces"},
        {PATH "optimizer:\n\xc2\xa0\xc2\xa0lr: 1", NULL, "no-break space"},
        {PATH "optimizer:\n  lr:\xc2\xa0 1\n  name: sgd", NULL, "a.yaml:3: a no-break space"},
        {PATH "optimizer:\r\n  name:\xc2\xa0sgd", NULL, "a.yaml:3: a no-break space"},
        {PATH "optimizer: {lr: 1 # so:\xc2\xa0one", NULL, "check the indentation"},
        {"\xef\xbb\xbf\t" PATH, NULL, "indent with spaces"},
        {PATH "optimizer:\r\tlr: 1", NULL, "indent with spaces"},
        {PATH "model:\n  hidden:\n  -\t1", NULL, "indent with spaces"},
        {"```yaml\n" PATH "```", NULL, "Markdown's code fence"},
        {PATH "optimizer: {lr: 1", NULL, "not valid YAML"},
        {PATH "optimizer.lr: 1\noptimizer: {lr: 2}", NULL,
         "a.yaml:3: optimizer.lr was already set on line 2"},
        {PATH "---\nrun: {threads: 1}", NULL, "a second YAML document"},
        {PATH "run: {threads: 1.5}", NULL, "must be a whole number or auto"},
        {PATH "model: {hidden: [1, 100]}", NULL, "each item of model.hidden must be at most 99"},
        {PATH "optimizer: {name: adam, nesterov: true}", NULL,
         "has an effect only with optimizer.name=sgd"},
        {"data: {train: {path: '${HOME}/x'}}", NULL, "write ${oc.env:HOME}"},
        {"data: {train: {path: ${oc.env:HOME}}}", NULL, "put a ${...} in quotes"},
        {"data.train.path: ${oc.env:NO_SUCH}", NULL,
         "a.yaml:1: data.train.path: the environment variable NO_SUCH is not set"},
        {"data.train.path: ${oc.env:NO_SUCH,a,b}", NULL, "a name and one default"},
        {"data.train.path: ${data.val.path}/x", NULL, "${data.val.path} has no value"},
        {"data.train.path: ${data.val.pth}", NULL, "did you mean 'data.val.path'"},
        {"data.train.path: ${model.hidden}/x", NULL, "has several values"},
        {"data.train.path: ${model.hidden[1]}", NULL, "model.hidden has no item 1"},
        {"data.train.path: ${run.threads}", NULL, "run.threads is auto"},
        {"data.train.path: ${data}", NULL, "is a whole section"},
        {"data.train.path: ${....x}", NULL, "above the top"},
        {"data.train.path: ${.path}", NULL, "refers back to itself"},
        {"data.train.path: a${b", NULL, "lacks its closing }"},
        {"data.train.path: a\\${b}", NULL, "a literal ${"},
        {"data.train.path: ${now:%H}", NULL, "would differ each time"},
        {"data.train.path: ${hydra:runtime.cwd}", NULL, "no resolver 'hydra'"},
        {"data.train.path: ???", NULL, "pass data.train.path=..."},
        {"root: x\ndata.train.path: ${root}", NULL, "is used as ${vars.root}"},
        {"vars: {root: x}\ndata.train.path: ${root}", NULL, "did you mean 'vars.root'"},
        {"vars: {root: x}\ndata.train.path: ${vars.root}", "vars.rot=y", "no key uses ${vars.rot}"},
        {PATH "vars: {a: 1, a: 2}", NULL, "vars.a is set twice"},
        {PATH "vars: &a {a: *a}", NULL, "longer than the limit"},
        {PATH "vars: {a: &a [*a]}", NULL, "expands past the limits"},
        {PATH "vars: {a: x}\noptimizer.lr: ${vars.a}", NULL,
         "a.yaml:3: optimizer.lr must be a number, not 'x'"},
        {"data: {train: '${data.val}', val: '${data.train}'}", NULL, "must be another section"},
        {PATH "optimizer: ${vars.none}", NULL, "vars.none is not set"},
        {PATH "hydra: {run: {dir: x}}", NULL, "no section hydra"},
        {PATH "defaults: [a]", NULL, "the defaults lead back to"},
        {PATH "defaults: [base]", NULL, "there is no"},
        {PATH "defaults: [optimiser: adam]", NULL, "did you mean 'optimizer'"},
        {PATH "defaults:\n- optimizer: ???", NULL, "needs optimizer=NAME; choose from adam, slow"},
        {PATH "defaults: [override optimizer: adam]", NULL, "no defaults list has the group"},
        {PATH "defaults: [_self_, _self_]", NULL, "_self_ twice"},
        {PATH "defaults: []\ndefaults: [optimizer: adam]", NULL, "two defaults lists"},
        {PATH "defaults: {optimizer: adam}", NULL, "defaults is a list"},
        {PATH, "optimizer.lr=0.1,0.2", "'stint submit'"},
        {PATH, "optimizer=adam,slow", "'stint submit'"},
        {"data: &a {<<: *a}", NULL, "nested deeper"},
        {PATH, "optimizer=lion",
         "choose from adam, slow, or set one key, as in optimizer.name=lion"},
        {PATH, "optimizer.lr", "expected key=value"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;

        require(!try_load(cases[i].yaml, cases[i].override, &error), "accepted: %s", cases[i].yaml);
        assert_contains(error.message, cases[i].message);
        assert_int_equal(error.status, STINT_BAD_INPUT);
    }
}

TEST(a_file_past_a_limit_is_refused)
{
    struct error error;
    char *yaml = memory_allocate(CONFIG_MAX_BYTES + 2, 1, &error);

    assert_succeeds(yaml, error);
    memset(yaml, '[', CONFIG_MAX_BYTES);
    assert_null(try_load(yaml, NULL, &error));
    assert_contains(error.message, "nested deeper than the limit of 32");

    memset(yaml, '#', CONFIG_MAX_BYTES + 1);
    assert_null(try_load(yaml, NULL, &error));
    assert_contains(error.message, "larger than the limit of 1.0 MB");
    free(yaml);
}

TEST(interpolations_that_double_are_refused_quickly)
{
    struct error error;
    char yaml[2048] = "data.train.path: ${vars.v0}\nvars:\n  v30: x\n";

    for (int i = 0; i < 30; i++)
        snprintf(strchr(yaml, '\0'), 64, "  v%d: ${vars.v%d}${vars.v%d}\n", i, i + 1, i + 1);
    assert_null(try_load(yaml, NULL, &error));
    assert_contains(error.message, "expands past the limits");
}

TEST(a_dump_reads_back_as_the_same_config)
{
    struct error error;
    struct config *config = try_load(PATH "optimizer: {name: adam, lr: 0.30000000000000004}",
                                     "data.val.path=null: \"é\" #\\\n", &error);

    assert_succeeds(config, error);
    char *text = config_dump(config, CONFIG_AS_GIVEN, &error);
    struct config *copy = text ? config_parse(schema, "dump", text, &error) : NULL;
    assert_succeeds(copy, error);

    assert_null(strstr(text, "nesterov"));
    assert_null(config_next_change(config, copy, NULL));
    assert_true(config_real(copy, "optimizer.lr") == 0.1 + 0.2);
    assert_string_equal(config_text(copy, "data.val.path"), "null: \"é\" #\\\n");

    config_set(copy, "data.train.path", "elsewhere", &error);
    config_set(copy, "model.hidden", "9", &error);
    const struct config_key *change = config_next_change(config, copy, NULL);
    assert_string_equal(change->name, "model.hidden");
    assert_null(config_next_change(config, copy, change));

    config_destroy(copy);
    config_destroy(config);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_way_of_writing_a_value_gives_that_value),
        cmocka_unit_test(each_mistake_is_named_with_its_place),
        cmocka_unit_test(a_file_past_a_limit_is_refused),
        cmocka_unit_test(interpolations_that_double_are_refused_quickly),
        cmocka_unit_test(a_dump_reads_back_as_the_same_config),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
