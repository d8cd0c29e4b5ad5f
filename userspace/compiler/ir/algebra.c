/* SPDX-License-Identifier: MIT */
#include "compiler/ir/algebra.h"

#include <string.h>

static const char *const names[] = {
#define X(name, number, text, ...) [number] = (text),
    VTPU_ISA_ALGEBRA_OPS(X)
#undef X
};

enum vtpu_isa_algebra_op ir_algebra_routine(const struct ir_op *op)
{
    for (size_t i = 1; i < sizeof(names) / sizeof(*names); i++)
        if (strcmp(names[i], ir_string(op, IR_ATTR_ROUTINE)) == 0)
            return (enum vtpu_isa_algebra_op)i;
    return 0;
}

void ir_algebra(struct ir_builder *b, struct ir_algebra *call)
{
    struct ir_value *operands[2 * ALGEBRA_MOST_MATRICES];
    const struct ir_type *types[2 * ALGEBRA_MOST_MATRICES], *shape = call->matrices[0]->type;
    int64_t planes[ALGEBRA_MOST_MATRICES] = {0}, blocks[IR_MAX_RANK];
    int matrices = 0, count = 0, results = 0;

    for (; matrices < ALGEBRA_MOST_MATRICES && call->matrices[matrices]; matrices++) {
        struct ir_value *x = call->matrices[matrices];

        planes[matrices] = 1 + ir_element_is(x->type->element, IR_TYPES_COMPLEX);
        for (int plane = 0; plane < planes[matrices]; plane++, count++) {
            types[count] = ir_with_element(b->module, x->type, ir_real_element(x->type->element));
            operands[count] = planes[matrices] == 1 ? x
                              : ir_defined_by(x, IR_UNDEFINED)
                                  ? ir_undefined(b, types[count])
                                  : ir_unary(b, plane ? IR_IMAG : IR_REAL, x);
        }
        results = matrices < call->results ? count : results;
    }
    for (int d = 0; d < shape->rank; d++)
        blocks[d] = 1;
    for (int role = 0; role < ALGEBRA_ROLES; role++)
        if (call->dims[role] >= 0)
            blocks[call->dims[role]] = call->blocks[role] ? call->blocks[role] : IR_MAX_ELEMENTS;

    struct ir_op *op = ir_build(b, IR_ALGEBRA, count, operands, results, types);
    struct ir_value **next = op->results;

    ir_set_string(op, IR_ATTR_ROUTINE, names[call->routine]);
    ir_set_int(op, IR_ATTR_OPTIONS, call->options);
    ir_set_ints(op, IR_ATTR_PLANES, (struct ir_ints){matrices, planes});
    ir_set_ints(op, IR_ATTR_DIMS, (struct ir_ints){ALGEBRA_ROLES, call->dims});
    ir_set_ints(op, IR_ATTR_BLOCK, (struct ir_ints){shape->rank, blocks});
    for (int i = 0; i < call->results; next += planes[i++])
        call->matrices[i] = planes[i] == 1 ? *next : ir_binary(b, IR_COMPLEX, next[0], next[1]);
}
