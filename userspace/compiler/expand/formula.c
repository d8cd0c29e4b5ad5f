/* SPDX-License-Identifier: MIT */
/* Reads a formula by recursive descent, and builds each op as soon as it has been read. */
#include "compiler/expand/formula.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/rewrite.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MAX_NAMES 32
#define MAX_TERMS 24

/* A value, or where that is NULL a number that has no type yet. */
struct term {
    struct ir_value *value;
    double number;
};

struct name {
    const char *text;
    size_t length;
};

struct reader {
    struct ir_builder *b;
    const char *at;
    int count;
    struct name names[MAX_NAMES];
    struct term terms[MAX_NAMES];
};

/* clang-format off */
static const struct { const char *name; enum ir_opcode code; } op_names[] = {
    {"abs", IR_ABS},          {"asin", IR_ASIN},        {"asinh", IR_ASINH},
    {"atan2", IR_ATAN2},      {"atanh", IR_ATANH},      {"cbrt", IR_CBRT},
    {"clz", IR_COUNT_LEADING_ZEROS},                    {"complex", IR_COMPLEX},
    {"conj", IR_CONJ},        {"cos", IR_COSINE},       {"cosh", IR_COSH},
    {"digamma", IR_DIGAMMA},  {"erf", IR_ERF},          {"erfc", IR_ERFC},
    {"exp", IR_EXPONENTIAL},  {"expm1", IR_EXPONENTIAL_MINUS_ONE},
    {"floor", IR_FLOOR},      {"isfinite", IR_IS_FINITE},
    {"log", IR_LOG},          {"log1p", IR_LOG_PLUS_ONE},
    {"max", IR_MAXIMUM},      {"min", IR_MINIMUM},      {"pow", IR_POWER},
    {"round", IR_ROUND_NEAREST_EVEN},                   {"sar", IR_SHIFT_RIGHT_ARITHMETIC},
    {"sin", IR_SINE},         {"sinh", IR_SINH},        {"sqrt", IR_SQRT},
    {"tan", IR_TAN},          {"tanh", IR_TANH},
};

static const struct { const char *name; enum vtpu_type element; } conversions[] = {
    {"f64", VTPU_F64}, {"s32", VTPU_S32}, {"s64", VTPU_S64}, {"u32", VTPU_U32}, {"u64", VTPU_U64},
};

static const struct { const char *name; double number; } constants[] = {
    {"inf", INFINITY}, {"nan", NAN}, {"pi", M_PI}, {"ln2", M_LN2},
};

/* call_builtin() has the rest: real, imag, bits, signed, from_bits, like, width and poly. */
static const struct { const char *name, *formula; } helpers[] = {
    {"isinf", "(x) abs(x) == inf"},
    {"copysign", "(x, y) size = abs(x); signed(y) < 0 ? -size : size"},
    {"hypot", "(x, y) m = max(abs(x), abs(y)); r = min(abs(x), abs(y)) / m;"
              "isinf(x) | isinf(y) ? inf : m == 0 ? m : m * sqrt(1 + r * r)"},
    /* A signed integer that is ordered as IEEE 754's totalOrder orders x. */
    {"total_order", "(x) s = signed(x); s ^ sar(s, width(x) - 1) >> 1"},
    {"rotate", "(x, n) x << n | x >> width(x) - n"},
};

/* Longer symbols come before those that they start with. */
static const struct symbol {
    const char *text;
    int precedence;
    enum ir_opcode code;
    enum ir_direction direction;
} symbols[] = {
    {"<<", 6, IR_SHIFT_LEFT},     {">>", 6, IR_SHIFT_RIGHT_LOGICAL},
    {"<=", 5, IR_COMPARE, IR_LE}, {">=", 5, IR_COMPARE, IR_GE},
    {"<", 5, IR_COMPARE, IR_LT},  {">", 5, IR_COMPARE, IR_GT},
    {"==", 4, IR_COMPARE, IR_EQ}, {"!=", 4, IR_COMPARE, IR_NE},
    {"*", 8, IR_MULTIPLY},        {"/", 8, IR_DIVIDE},        {"%", 8, IR_REMAINDER},
    {"+", 7, IR_ADD},             {"-", 7, IR_SUBTRACT},
    {"&", 3, IR_AND},             {"^", 2, IR_XOR},           {"|", 1, IR_OR},
};
/* clang-format on */

static _Noreturn void malformed(const struct reader *r)
{
    ir_fail_at(r->b->module, r->b->location, VTPU_INTERNAL, "a formula is malformed at \"%.20s\"",
               r->at);
}

/* ---- Words ---- */

static bool comes(struct reader *r, const char *text)
{
    while (*r->at == ' ')
        r->at++;
    return *r->at == *text && strncmp(r->at, text, strlen(text)) == 0;
}

static bool take(struct reader *r, const char *text)
{
    if (!comes(r, text))
        return false;
    r->at += strlen(text);
    return true;
}

static void expect(struct reader *r, const char *text)
{
    if (!take(r, text))
        malformed(r);
}

/* It is empty if no name comes next. */
static struct name read_name(struct reader *r)
{
    struct name name = {r->at += strspn(r->at, " "), 0};

    if (*r->at >= 'a' && *r->at <= 'z')
        name.length = strspn(r->at, "abcdefghijklmnopqrstuvwxyz0123456789_");
    r->at += name.length;
    return name;
}

static bool is_named(struct name name, const char *text)
{
    return *text == *name.text && strncmp(name.text, text, name.length) == 0 && !text[name.length];
}

static struct term read_number(struct reader *r)
{
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    char *end = NULL;
    double number;

    if (!locale)
        malformed(r);
    number = strtod_l(r->at, &end, locale);
    freelocale(locale);
    if (end == r->at)
        malformed(r);
    r->at = end;
    return (struct term){NULL, number};
}

static struct term *find_name(struct reader *r, struct name name)
{
    for (int i = 0; i < r->count; i++)
        if (r->names[i].length == name.length && !memcmp(r->names[i].text, name.text, name.length))
            return &r->terms[i];
    return NULL;
}

static void assign(struct reader *r, struct name name, struct term term)
{
    struct term *slot = find_name(r, name);

    if (!slot) {
        if (r->count == MAX_NAMES || name.length == 0)
            malformed(r);
        r->names[r->count] = name;
        slot = &r->terms[r->count++];
    }
    *slot = term;
}

/* ---- Building ---- */

struct ir_value *complex_part(struct ir_builder *b, struct ir_value *z, bool imaginary)
{
    struct ir_op *pair = ir_defined_by(ir_resolve(z), IR_COMPLEX);

    if (pair)
        return ir_resolve(pair->operands[imaginary]);
    return ir_unary(b, imaginary ? IR_IMAG : IR_REAL, z);
}

/* Between two numbers, the type is that of the first parameter or of its parts. */
static struct ir_value *typed(struct reader *r, struct term term, struct term other)
{
    enum vtpu_type element;

    if (term.value)
        return term.value;
    if (other.value)
        element = other.value->type->element;
    else if (r->count > 0 && r->terms[0].value)
        element = ir_real_element(r->terms[0].value->type->element);
    else
        malformed(r);
    if (ir_element_is(element, IR_TYPES_BITS))
        return ir_scalar_int(r->b, element, (int64_t)term.number);
    return ir_scalar_real(r->b, element, term.number);
}

static struct term apply(struct reader *r, const struct symbol *symbol, struct term x,
                         struct term y)
{
    struct ir_value *left, *right;

    if (!x.value && !y.value) {
        if (symbol->code == IR_ADD || symbol->code == IR_SUBTRACT)
            return (struct term){NULL, x.number + (symbol->code == IR_ADD ? y.number : -y.number)};
        if (symbol->code == IR_MULTIPLY)
            return (struct term){NULL, x.number * y.number};
        if (symbol->code == IR_DIVIDE)
            return (struct term){NULL, x.number / y.number};
    }
    left = typed(r, x, y);
    right = typed(r, y, x);
    if (left->type->element != right->type->element)
        malformed(r);
    if (symbol->code == IR_COMPARE)
        return (struct term){ir_compare(r->b, symbol->direction, left, right)};
    return (struct term){ir_binary(r->b, symbol->code, left, right)};
}

static struct term apply_op(struct reader *r, enum ir_opcode code, struct term x, struct term y)
{
    return apply(r, &(struct symbol){.code = code}, x, y);
}

/* poly(x, c0, c1, ...) is c0 + c1 * x + ..., by Horner's rule. */
static struct term polynomial(struct reader *r, int count, const struct term *terms)
{
    struct term sum = terms[count - 1];

    for (int i = count - 2; i > 0; i--)
        sum = apply_op(r, IR_ADD, apply_op(r, IR_MULTIPLY, sum, terms[0]), terms[i]);
    return sum;
}

static struct term call_builtin(struct reader *r, struct name name, int count,
                                const struct term *terms)
{
    struct ir_value *x = typed(r, terms[0], terms[count - 1]), *model = terms[count - 1].value;
    int bytes = ir_element_bytes(x->type->element);

    for (size_t i = 0; i < COUNT(conversions); i++)
        if (is_named(name, conversions[i].name))
            return (struct term){ir_convert(r->b, x, conversions[i].element)};
    if (is_named(name, "real") || is_named(name, "imag"))
        return (struct term){complex_part(r->b, x, is_named(name, "imag"))};
    if (is_named(name, "bits") || is_named(name, "signed"))
        return (struct term){
            ir_bitcast(r->b, x, ir_integer_element(bytes, is_named(name, "signed")))};
    if (is_named(name, "width"))
        return (struct term){NULL, 8 * bytes};
    /* These two give their first argument the type of their second. */
    if (model && is_named(name, "from_bits"))
        return (struct term){ir_bitcast(r->b, x, model->type->element)};
    if (model && is_named(name, "like"))
        return (struct term){ir_convert(r->b, x, model->type->element)};
    if (!is_named(name, "poly"))
        malformed(r);
    return polynomial(r, count, terms);
}

static int evaluate(struct ir_builder *b, const char *text, const struct term *arguments,
                    struct ir_value *const *values, struct term *out_results);

static struct term call(struct reader *r, struct name name, int count, const struct term *terms)
{
    struct term results[MAX_TERMS];

    for (size_t i = 0; i < COUNT(op_names); i++) {
        if (!is_named(name, op_names[i].name))
            continue;
        if (count != ir_op_table[op_names[i].code].operands)
            malformed(r);
        if (count == 2)
            return apply_op(r, op_names[i].code, terms[0], terms[1]);
        return (struct term){ir_unary(r->b, op_names[i].code, typed(r, terms[0], terms[0]))};
    }
    for (size_t i = 0; i < COUNT(helpers); i++) {
        if (is_named(name, helpers[i].name)) {
            evaluate(r->b, helpers[i].formula, terms, NULL, results);
            return results[0];
        }
    }
    return call_builtin(r, name, count, terms);
}

/* ---- Grammar ---- */

static struct term read_expression(struct reader *r);

static int read_list(struct reader *r, struct term *out_terms)
{
    int count = 0;

    do {
        if (count == MAX_TERMS)
            malformed(r);
        out_terms[count++] = read_expression(r);
    } while (take(r, ","));
    return count;
}

static struct term read_operand(struct reader *r)
{
    struct term terms[MAX_TERMS] = {0}, x;
    struct name name;

    if (take(r, "-")) {
        x = read_operand(r);
        return (struct term){x.value ? ir_unary(r->b, IR_NEGATE, x.value) : NULL, -x.number};
    }
    if (take(r, "~")) {
        x = read_operand(r);
        return (struct term){ir_unary(r->b, IR_NOT, typed(r, x, x))};
    }
    if (take(r, "(")) {
        x = read_expression(r);
        expect(r, ")");
        return x;
    }
    name = read_name(r);
    if (name.length == 0)
        return read_number(r);
    if (take(r, "(")) {
        int count = read_list(r, terms);

        expect(r, ")");
        return call(r, name, count, terms);
    }
    if (find_name(r, name))
        return *find_name(r, name);
    for (size_t i = 0; i < COUNT(constants); i++)
        if (is_named(name, constants[i].name))
            return (struct term){NULL, constants[i].number};
    malformed(r);
}

static struct term read_operators(struct reader *r, int least_precedence)
{
    struct term x = read_operand(r);

    for (;;) {
        size_t i = 0;

        while (i < COUNT(symbols) && !comes(r, symbols[i].text))
            i++;
        if (i == COUNT(symbols) || symbols[i].precedence < least_precedence)
            return x;
        expect(r, symbols[i].text);
        x = apply(r, &symbols[i], x, read_operators(r, symbols[i].precedence + 1));
    }
}

static struct term read_expression(struct reader *r)
{
    struct term condition = read_operators(r, 0), on_true, on_false;

    if (!take(r, "?"))
        return condition;
    on_true = read_expression(r);
    expect(r, ":");
    on_false = read_expression(r);
    on_true.value = typed(r, on_true, on_false);
    on_false.value = typed(r, on_false, on_true);
    if (!condition.value || on_true.value->type->element != on_false.value->type->element)
        malformed(r);
    return (struct term){ir_select(r->b, condition.value, on_true.value, on_false.value)};
}

static void read_statements(struct reader *r);

static void read_loop(struct reader *r)
{
    struct name counter = read_name(r);
    const char *body;
    int k, last;

    expect(r, "=");
    k = (int)read_expression(r).number;
    expect(r, ":");
    last = (int)read_expression(r).number;
    expect(r, "{");
    for (body = r->at;; k += k < last ? 1 : -1) {
        r->at = body;
        assign(r, counter, (struct term){NULL, k});
        read_statements(r);
        if (k == last)
            break;
    }
    expect(r, "}");
}

static void read_statements(struct reader *r)
{
    for (;;) {
        const char *start = r->at;
        struct name name = read_name(r);

        if (name.length > 0 && is_named(name, "for")) {
            read_loop(r);
        } else if (name.length > 0 && !comes(r, "==") && take(r, "=")) {
            assign(r, name, read_expression(r));
            expect(r, ";");
        } else {
            r->at = start;
            return;
        }
    }
}

/* The arguments are `values`, or `arguments` if that is NULL. Gives the number of results. */
static int evaluate(struct ir_builder *b, const char *text, const struct term *arguments,
                    struct ir_value *const *values, struct term *out_results)
{
    struct reader r = {.b = b, .at = text};
    int count;

    expect(&r, "(");
    do {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): one of the two is given */
        struct term argument = values ? (struct term){values[r.count]} : arguments[r.count];

        assign(&r, read_name(&r), argument);
    } while (take(&r, ","));
    expect(&r, ")");
    read_statements(&r);
    count = read_list(&r, out_results);
    if (*r.at)
        malformed(&r);
    return count;
}

void formula_values(struct ir_builder *b, const char *text, struct ir_value *const *arguments,
                    struct ir_value **out_results)
{
    struct term results[MAX_TERMS];
    int count = evaluate(b, text, NULL, arguments, results);

    for (int i = 0; i < count; i++)
        out_results[i] = results[i].value;
}

struct ir_value *formula_value(struct ir_builder *b, const char *text,
                               struct ir_value *const *arguments)
{
    struct term results[MAX_TERMS];

    evaluate(b, text, NULL, arguments, results);
    return results[0].value;
}
