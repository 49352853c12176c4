#include "base/pickle.h"

#include "base/memory.h"
#include "base/text.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

struct stack {
    struct pickle_value **values; /* NULL is a mark, or in the memo a free place */
    size_t count;
    size_t capacity;
};

struct machine {
    struct pickles *pickles;
    FILE *stream;
    struct stack stack;
    struct stack memo;
    struct error *error;
};

/* `size` is the bytes of the number that follows the opcode, or else the operation's own. */
struct operation {
    int (*apply)(struct machine *machine, const struct operation *operation);
    int size;
    enum pickle_kind kind;
};

enum {
    TO_THE_MARK = -1, /* as a number of values */
    IN_A_LINE = -2    /* as a number's size: protocol 0 writes it in decimal */
};

static const struct pickle_value absent = {
    .callable = &absent, .arguments = &absent, .state = &absent, .text = ""};

const struct pickle_value *pickle_item(const struct pickle_value *value, size_t index)
{
    return index < value->count ? value->items[index] : &absent;
}

static int refuse_end(const struct machine *machine)
{
    return pickle_damaged(machine->error, "its pickle is cut short");
}

static int refuse_order(const struct machine *machine)
{
    return pickle_damaged(machine->error, "its pickle uses a value that is not there");
}

static int read_number(const struct machine *machine, int size, uint64_t *number)
{
    *number = 0;
    return fread(number, 1, (size_t)size, machine->stream) == (size_t)size ? 0
                                                                           : refuse_end(machine);
}

/* Past the end of a file, the next read fails. */
static int skip(const struct machine *machine, uint64_t bytes)
{
    return bytes == 0 ||
                   (bytes < INT64_MAX / 2 && fseeko(machine->stream, (off_t)bytes, SEEK_CUR) == 0)
               ? 0
               : refuse_end(machine);
}

static int read_line(const struct machine *machine, char line[static PICKLE_MAX_TEXT])
{
    char *end = fgets(line, PICKLE_MAX_TEXT, machine->stream) ? strchr(line, '\n') : NULL;

    if (!end)
        return refuse_end(machine);
    *end = '\0';
    return 0;
}

static int read_index(const struct machine *machine, int size, uint64_t *index)
{
    char line[PICKLE_MAX_TEXT];

    if (size != IN_A_LINE)
        return read_number(machine, size, index);
    if (read_line(machine, line) < 0)
        return -1;
    *index = strtoull(line, NULL, 10);
    return 0;
}

static int push(struct machine *machine, struct pickle_value *value)
{
    struct stack *stack = &machine->stack;

    if (memory_reserve(&stack->values, &stack->capacity, stack->count + 1, sizeof(void *),
                       machine->error) < 0)
        return -1;
    stack->values[stack->count++] = value;
    return 0;
}

static struct pickle_value *push_new(struct machine *machine, enum pickle_kind kind,
                                     const char *text)
{
    const size_t length = strlen(text);
    struct pickle_value *value = memory_allocate(1, sizeof *value + length + 1, machine->error);

    if (!value)
        return NULL;
    *value = absent;
    value->kind = kind;
    value->text = memcpy(value + 1, text, length + 1);
    value->earlier = machine->pickles->latest;
    machine->pickles->latest = value;
    return push(machine, value) < 0 ? NULL : value;
}

static int push_integer(struct machine *machine, int64_t integer)
{
    struct pickle_value *value = push_new(machine, PICKLE_INTEGER, "");

    if (value)
        value->integer = integer;
    return value ? 0 : -1;
}

static struct pickle_value *top(const struct machine *machine)
{
    const struct stack *stack = &machine->stack;
    struct pickle_value *value = stack->count > 0 ? stack->values[stack->count - 1] : NULL;

    if (!value)
        (void)refuse_order(machine);
    return value;
}

/* Takes so many values off the stack. What they were stays in `*taken` until the next push. */
static int pop(struct machine *machine, int count, struct stack *taken)
{
    struct stack *stack = &machine->stack;
    size_t first = stack->count;

    while (first > 0 && stack->values[first - 1] &&
           (count == TO_THE_MARK || stack->count - first < (size_t)count))
        first--;
    if (count == TO_THE_MARK ? first == 0 : stack->count - first != (size_t)count)
        return refuse_order(machine);

    *taken = (struct stack){&stack->values[first], stack->count - first};
    stack->count = first - (count == TO_THE_MARK);
    return 0;
}

static int add_items(struct pickle_value *value, struct stack items, struct error *error)
{
    if (memory_reserve(&value->items, &value->capacity, value->count + items.count, sizeof(void *),
                       error) < 0)
        return -1;
    for (size_t i = 0; i < items.count; i++)
        value->items[value->count++] = items.values[i];
    return 0;
}

static int ignore(struct machine *machine, const struct operation *operation)
{
    return skip(machine, (uint64_t)operation->size);
}

static int mark(struct machine *machine, const struct operation *operation)
{
    (void)operation;
    return push(machine, NULL);
}

static int discard(struct machine *machine, const struct operation *operation)
{
    return pop(machine, operation->size, &(struct stack){0});
}

static int duplicate(struct machine *machine, const struct operation *operation)
{
    (void)operation;
    return top(machine) ? push(machine, top(machine)) : -1;
}

static int empty(struct machine *machine, const struct operation *operation)
{
    return ignore(machine, operation) == 0 && push_new(machine, operation->kind, "") ? 0 : -1;
}

static int constant(struct machine *machine, const struct operation *operation)
{
    return push_integer(machine, operation->size);
}

static int short_integer(struct machine *machine, const struct operation *operation)
{
    uint64_t number;

    return read_number(machine, operation->size, &number) < 0
               ? -1
               : push_integer(machine, (int32_t)(uint32_t)number);
}

static int long_integer(struct machine *machine, const struct operation *operation)
{
    uint64_t length;
    uint64_t number;

    if (read_number(machine, operation->size, &length) < 0)
        return -1;

    const int kept = (int)MIN_OF(length, sizeof number);
    if (read_number(machine, kept, &number) < 0 || skip(machine, length - (uint64_t)kept) < 0)
        return -1;
    if (kept > 0 && kept < (int)sizeof number && number >> (8 * kept - 1))
        number |= UINT64_MAX << 8 * kept;
    return push_integer(machine, (int64_t)number);
}

/* Python 2 writes those beyond 32 bits in decimal, whatever the protocol. */
static int decimal_integer(struct machine *machine, const struct operation *operation)
{
    char line[PICKLE_MAX_TEXT];

    (void)operation;
    return read_line(machine, line) < 0 ? -1 : push_integer(machine, strtoll(line, NULL, 10));
}

static int real(struct machine *machine, const struct operation *operation)
{
    uint64_t bits;

    if (read_number(machine, operation->size, &bits) < 0 || !push_new(machine, PICKLE_REAL, ""))
        return -1;
    bits = be64toh(bits);
    memcpy(&top(machine)->real, &bits, sizeof bits);
    return 0;
}

/* Python 2's strings. One with escapes counts as bytes. */
static int quoted_line(struct machine *machine, const struct operation *operation)
{
    char line[PICKLE_MAX_TEXT];

    (void)operation;
    if (read_line(machine, line) < 0)
        return -1;

    const bool is_text = strlen(line) >= 2 && !strchr(line, '\\');
    if (is_text)
        line[strlen(line) - 1] = '\0';
    return push_new(machine, is_text ? PICKLE_TEXT : PICKLE_OTHER, is_text ? line + 1 : "") ? 0
                                                                                            : -1;
}

/* Latin-1, with any other character as a backslash, u or U, and 4 or 8 hexadecimal digits. */
static int escaped_line(struct machine *machine, const struct operation *operation)
{
    char line[PICKLE_MAX_TEXT];
    utf8proc_uint8_t text[2 * PICKLE_MAX_TEXT];
    size_t length = 0;

    (void)operation;
    if (read_line(machine, line) < 0)
        return -1;

    for (const char *next = line; *next;) {
        const size_t digits = *next != '\\' ? 0 : next[1] == 'u' ? 4 : next[1] == 'U' ? 8 : 0;
        char number[9] = "";
        long code = (unsigned char)*next++;

        if (digits > 0 && strnlen(next + 1, digits) == digits) {
            code = strtol(memcpy(number, next + 1, digits), NULL, 16);
            next += 1 + digits;
        }
        length += (size_t)utf8proc_encode_char((utf8proc_int32_t)code, text + length);
    }
    text[length] = '\0';
    return push_new(machine, PICKLE_TEXT, (const char *)text) ? 0 : -1;
}

static int string(struct machine *machine, const struct operation *operation)
{
    char text[PICKLE_MAX_TEXT + 1];
    uint64_t length;

    if (read_number(machine, operation->size, &length) < 0)
        return -1;
    if (operation->kind != PICKLE_TEXT || length > PICKLE_MAX_TEXT)
        return skip(machine, length) == 0 && push_new(machine, PICKLE_OTHER, "") ? 0 : -1;
    if (fread(text, 1, length, machine->stream) != length)
        return refuse_end(machine);
    text[length] = '\0';
    return push_new(machine, PICKLE_TEXT, text) ? 0 : -1;
}

/* Two bytes can ask for a name again, so a long one is cut. */
static int push_global(struct machine *machine, const char *module, const char *name)
{
    char whole[128];

    snprintf(whole, sizeof whole, "%.70s.%.50s", module, name);
    return push_new(machine, PICKLE_GLOBAL, whole) ? 0 : -1;
}

static int global(struct machine *machine, const struct operation *operation)
{
    char module[PICKLE_MAX_TEXT];
    char name[PICKLE_MAX_TEXT];

    (void)operation;
    return read_line(machine, module) < 0 || read_line(machine, name) < 0
               ? -1
               : push_global(machine, module, name);
}

static int stack_global(struct machine *machine, const struct operation *operation)
{
    struct stack parts;

    return pop(machine, operation->size, &parts) < 0
               ? -1
               : push_global(machine, parts.values[0]->text, parts.values[1]->text);
}

static int collect(struct machine *machine, const struct operation *operation)
{
    struct pickle_value gathered = {0};
    struct stack items;

    if (pop(machine, operation->size, &items) < 0 ||
        add_items(&gathered, items, machine->error) < 0)
        return -1;

    struct pickle_value *value = push_new(machine, operation->kind, "");
    if (!value) {
        free(gathered.items);
        return -1;
    }
    value->items = gathered.items;
    value->count = value->capacity = gathered.count;
    return 0;
}

static int extend(struct machine *machine, const struct operation *operation)
{
    struct stack items;

    return pop(machine, operation->size, &items) < 0 || !top(machine)
               ? -1
               : add_items(top(machine), items, machine->error);
}

static int call(struct machine *machine, const struct operation *operation)
{
    struct stack parts;

    if (pop(machine, operation->size, &parts) < 0)
        return -1;

    const struct pickle_value *callable = operation->size > 1 ? parts.values[0] : &absent;
    const struct pickle_value *arguments = parts.values[operation->size > 1];
    struct pickle_value *value = push_new(machine, operation->kind, "");
    if (!value)
        return -1;
    value->callable = callable;
    value->arguments = arguments;
    return 0;
}

static int build(struct machine *machine, const struct operation *operation)
{
    struct stack state;

    if (pop(machine, operation->size, &state) < 0 || !top(machine))
        return -1;
    top(machine)->state = state.values[0];
    return 0;
}

/* Picklers number their memo in order, so it grows no faster than the pickle. */
static int remember(struct machine *machine, const struct operation *operation)
{
    struct stack *memo = &machine->memo;
    uint64_t index = memo->count;

    if (!top(machine) || (operation->size != 0 && read_index(machine, operation->size, &index) < 0))
        return -1;
    if (index > machine->pickles->operations)
        return refuse_order(machine);
    if (memory_reserve(&memo->values, &memo->capacity, index + 1, sizeof(void *), machine->error) <
        0)
        return -1;

    while (memo->count <= index)
        memo->values[memo->count++] = NULL;
    memo->values[index] = top(machine);
    return 0;
}

static int recall(struct machine *machine, const struct operation *operation)
{
    uint64_t index;

    if (read_index(machine, operation->size, &index) < 0)
        return -1;
    return index < machine->memo.count && machine->memo.values[index]
               ? push(machine, machine->memo.values[index])
               : refuse_order(machine);
}

/* The comments have the names that Python's pickletools gives them. */
static const struct operation operations[256] = {
    [0x80] = {ignore, 1},                         /* PROTO */
    [0x95] = {ignore, 8},                         /* FRAME */
    ['('] = {mark},                               /* MARK */
    ['0'] = {discard, 1},                         /* POP */
    ['1'] = {discard, TO_THE_MARK},               /* POP_MARK */
    ['2'] = {duplicate},                          /* DUP */
    ['N'] = {empty, 0, PICKLE_NONE},              /* NONE */
    ['G'] = {real, 8},                            /* BINFLOAT */
    [']'] = {empty, 0, PICKLE_LIST},              /* EMPTY_LIST */
    [')'] = {empty, 0, PICKLE_LIST},              /* EMPTY_TUPLE */
    [0x8f] = {empty, 0, PICKLE_LIST},             /* EMPTY_SET */
    ['}'] = {empty, 0, PICKLE_DICT},              /* EMPTY_DICT */
    [0x88] = {constant, 1},                       /* NEWTRUE */
    [0x89] = {constant, 0},                       /* NEWFALSE */
    ['K'] = {short_integer, 1},                   /* BININT1 */
    ['M'] = {short_integer, 2},                   /* BININT2 */
    ['J'] = {short_integer, 4},                   /* BININT */
    [0x8a] = {long_integer, 1},                   /* LONG1 */
    [0x8b] = {long_integer, 4},                   /* LONG4 */
    ['I'] = {decimal_integer},                    /* INT */
    ['L'] = {decimal_integer},                    /* LONG */
    ['S'] = {quoted_line},                        /* STRING */
    ['V'] = {escaped_line},                       /* UNICODE */
    ['U'] = {string, 1, PICKLE_TEXT},             /* SHORT_BINSTRING */
    ['T'] = {string, 4, PICKLE_TEXT},             /* BINSTRING */
    [0x8c] = {string, 1, PICKLE_TEXT},            /* SHORT_BINUNICODE */
    ['X'] = {string, 4, PICKLE_TEXT},             /* BINUNICODE */
    [0x8d] = {string, 8, PICKLE_TEXT},            /* BINUNICODE8 */
    ['C'] = {string, 1},                          /* SHORT_BINBYTES */
    ['B'] = {string, 4},                          /* BINBYTES */
    [0x8e] = {string, 8},                         /* BINBYTES8 */
    [0x96] = {string, 8},                         /* BYTEARRAY8 */
    ['c'] = {global},                             /* GLOBAL */
    [0x93] = {stack_global, 2},                   /* STACK_GLOBAL */
    [0x85] = {collect, 1, PICKLE_LIST},           /* TUPLE1 */
    [0x86] = {collect, 2, PICKLE_LIST},           /* TUPLE2 */
    [0x87] = {collect, 3, PICKLE_LIST},           /* TUPLE3 */
    ['t'] = {collect, TO_THE_MARK, PICKLE_LIST},  /* TUPLE */
    ['l'] = {collect, TO_THE_MARK, PICKLE_LIST},  /* LIST */
    [0x91] = {collect, TO_THE_MARK, PICKLE_LIST}, /* FROZENSET */
    ['d'] = {collect, TO_THE_MARK, PICKLE_DICT},  /* DICT */
    ['o'] = {collect, TO_THE_MARK},               /* OBJ */
    ['a'] = {extend, 1},                          /* APPEND */
    ['s'] = {extend, 2},                          /* SETITEM */
    ['e'] = {extend, TO_THE_MARK},                /* APPENDS */
    ['u'] = {extend, TO_THE_MARK},                /* SETITEMS */
    [0x90] = {extend, TO_THE_MARK},               /* ADDITEMS */
    ['R'] = {call, 2, PICKLE_CALL},               /* REDUCE */
    [0x81] = {call, 2, PICKLE_CALL},              /* NEWOBJ */
    [0x92] = {call, 3, PICKLE_CALL},              /* NEWOBJ_EX */
    ['Q'] = {call, 1, PICKLE_PERSISTENT},         /* BINPERSID */
    ['b'] = {build, 1},                           /* BUILD */
    [0x94] = {remember},                          /* MEMOIZE */
    ['p'] = {remember, IN_A_LINE},                /* PUT */
    ['q'] = {remember, 1},                        /* BINPUT */
    ['r'] = {remember, 4},                        /* LONG_BINPUT */
    ['g'] = {recall, IN_A_LINE},                  /* GET */
    ['h'] = {recall, 1},                          /* BINGET */
    ['j'] = {recall, 4},                          /* LONG_BINGET */
};

static int step(struct machine *machine, int opcode)
{
    if (opcode == EOF)
        return refuse_end(machine);
    if (!operations[opcode].apply)
        return pickle_damaged(machine->error, "its pickle has the unknown opcode 0x%02x", opcode);
    if (++machine->pickles->operations > PICKLE_MAX_OPERATIONS + machine->pickles->more_operations)
        return error_input(machine->error,
                           "has a pickle of more than the limit of %s operations; save the "
                           "model's state_dict() alone",
                           text_count(PICKLE_MAX_OPERATIONS).text);
    return operations[opcode].apply(machine, &operations[opcode]);
}

const struct pickle_value *pickle_read(struct pickles *pickles, FILE *stream, struct error *error)
{
    struct machine machine = {pickles, stream, .error = error};
    int result = 0;

    for (int opcode; result == 0 && (opcode = fgetc(stream)) != '.';)
        result = step(&machine, opcode);

    const struct pickle_value *value = result == 0 ? top(&machine) : NULL;
    free(machine.stack.values);
    free(machine.memo.values);
    return value;
}

void pickles_clear(struct pickles *pickles)
{
    for (struct pickle_value *value; (value = pickles->latest); free(value)) {
        pickles->latest = value->earlier;
        free(value->items);
    }
    *pickles = (struct pickles){0};
}
