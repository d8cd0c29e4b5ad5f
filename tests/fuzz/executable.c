// SPDX-License-Identifier: MIT
// Fuzzes the reader of saved executables. Whatever loads must be safe to look at, and must survive
// being saved and loaded again.
#include "sample.h"

#include "program/executable.h"

#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// Chance alone would never get past the checksum.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    if (seed % 64 == 0) {
        vtpu_executable *sample = sample_executable();
        size = sample->size < max_size ? sample->size : max_size;
        memcpy(data, sample->bytes, size);
        vtpu_executable_release(sample);
    }
    size = LLVMFuzzerMutate(data, size, max_size);
    if (seed % 64 != 1)
        sample_reseal(data, size);
    return size;
}

static void format_shapes(const vtpu_executable *executable)
{
    char text[VTPU_SHAPE_TEXT_SIZE];
    const vtpu_argument_info *argument;
    const vtpu_result_info *result;
    const vtpu_transfer_info *transfer;
    for (size_t i = 0; (argument = vtpu_executable_argument(executable, i)); i++)
        vtpu_shape_format(&argument->shape, &argument->layout, text);
    for (size_t i = 0; (result = vtpu_executable_result(executable, i)); i++)
        vtpu_shape_format(&result->shape, &result->layout, text);
    for (size_t i = 0; (transfer = vtpu_executable_transfer(executable, i)); i++)
        for (size_t a = 0; a < transfer->array_count; a++)
            vtpu_shape_format(&transfer->shapes[a], NULL, text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    vtpu_executable *executable, *again;
    vtpu_status *status = vtpu_executable_load(data, size, &executable);
    if (status) {
        if (executable || !*vtpu_status_message(status))
            abort();
        vtpu_status_free(status);
        return 0;
    }
    char *code;
    size_t text_size;
    const vtpu_signature *signature;
    format_shapes(executable);
    vtpu_status_free(vtpu_executable_signature(executable, &signature));
    const char *text = vtpu_executable_module(executable, &text_size);
    if (text[text_size])
        abort();
    if (vtpu_executable_disassemble(executable, &code) ||
        executable_create(&executable->contents, &again))
        abort();
    free(code);
    vtpu_executable_release(again);
    vtpu_executable_release(executable);
    return 0;
}
