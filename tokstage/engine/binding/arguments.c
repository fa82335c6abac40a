/* Turns Python objects into the engine's structs, and checks all that the engine relies on. */
#include "binding.h"

static bool fail(PyObject *type, const char *message) {
    PyErr_SetString(type, message);
    return false;
}

static bool read_class(PyObject *letter, uint8_t *class) {
    const char *text = PyUnicode_AsUTF8(letter);
    if (text) *class = (uint8_t)text[0];
    return text != NULL;
}

bool read_chunk(PyObject *item, Chunk *chunk, Py_buffer *view) {
    *chunk = (Chunk){0};
    view->obj = NULL;
    /* A Chunk, which is a named tuple that starts with bytes, and never a user's tuple of texts. */
    if (PyTuple_Check(item) && !PyTuple_CheckExact(item) && PyTuple_GET_SIZE(item) == 3 &&
        !PyUnicode_Check(PyTuple_GET_ITEM(item, 0))) {
        if (!read_class(PyTuple_GET_ITEM(item, 1), &chunk->before) ||
            !read_class(PyTuple_GET_ITEM(item, 2), &chunk->after))
            return false;
        item = PyTuple_GET_ITEM(item, 0);
    }
    Py_ssize_t size;
    if (PyUnicode_Check(item)) {
        chunk->data = (const uint8_t *)PyUnicode_AsUTF8AndSize(item, &size);
        if (!chunk->data) return false;
    } else if (PyBytes_Check(item) || PyByteArray_Check(item) || PyMemoryView_Check(item)) {
        if (PyObject_GetBuffer(item, view, PyBUF_SIMPLE) < 0) return false;
        chunk->data = view->buf;
        size = view->len;
    } else {
        PyErr_Format(PyExc_TypeError, "expected str or bytes, not %s", Py_TYPE(item)->tp_name);
        return false;
    }
    chunk->size = (size_t)size;
    if (chunk->size <= LARGEST_CHUNK) return true;
    PyBuffer_Release(view);
    return fail(PyExc_OverflowError, "a chunk cannot exceed 1 GiB");
}

bool read_batch(PyObject *sequence, Batch *batch) {
    /* A tuple keeps the items alive while the GIL is released. */
    *batch = (Batch){.items = PySequence_Tuple(sequence)};
    if (!batch->items) return false;
    size_t count = (size_t)PyTuple_GET_SIZE(batch->items);
    batch->chunks = PyMem_New(Chunk, count);
    batch->views = PyMem_New(Py_buffer, count);
    if (!batch->chunks || !batch->views) return PyErr_NoMemory(), false;
    for (size_t i = 0; i < count; i++) {
        if (!read_chunk(PyTuple_GET_ITEM(batch->items, i), &batch->chunks[i], &batch->views[i]))
            return false;
        batch->count++;
        batch->bytes += batch->chunks[i].size;
    }
    return true;
}

void release_batch(Batch *batch) {
    for (size_t i = 0; i < batch->count; i++) PyBuffer_Release(&batch->views[i]);
    PyMem_Free(batch->chunks);
    PyMem_Free(batch->views);
    Py_XDECREF(batch->items);
}

static bool read_number(PyObject *value, size_t limit, uint32_t *number) {
    size_t read = PyLong_AsSize_t(value);
    *number = (uint32_t)read;
    return read < limit || fail(PyExc_ValueError, "a byte or a part is out of range");
}

/* `parts` has room for one composition, and also serves to hold a byte. */
static bool read_token(PyObject *value, Token *tokens, uint32_t id, uint32_t *parts) {
    Token *token = &tokens[id];
    if (token->kind == KIND_BYTE) {
        uint32_t byte;
        if (!read_number(value, 256, &byte)) return false;
        *(uint8_t *)parts = (uint8_t)byte;
        token->text = (const uint8_t *)parts, token->size = 1;
    } else if (token->kind == KIND_COMPOSITION) {
        Py_ssize_t size = PyTuple_Check(value) ? PyTuple_GET_SIZE(value) : 0;
        if (size < 2 || size > LONGEST_COMPOSITION) return fail(PyExc_ValueError, "bad recipe");
        token->parts = parts, token->size = (uint32_t)size;
        for (Py_ssize_t i = 0; i < size; i++) {
            if (!read_number(PyTuple_GET_ITEM(value, i), id, &parts[i])) return false;
            if (tokens[parts[i]].kind == KIND_COMPOSITION)
                return fail(PyExc_ValueError, "a composition cannot be a part");
        }
    } else {
        Py_ssize_t size;
        token->text = (const uint8_t *)PyUnicode_AsUTF8AndSize(value, &size);
        if (!token->text) return false;
        if (size == 0 || (size_t)size > LARGEST_CHUNK) return fail(PyExc_ValueError, "bad text");
        token->size = (uint32_t)size;
    }
    return true;
}

bool read_vocabulary(PyObject *kinds, PyObject *values, int stages, OwnedVocabulary *owned) {
    *owned = (OwnedVocabulary){0};
    Py_ssize_t size = PyTuple_GET_SIZE(values);
    if (size != PyBytes_GET_SIZE(kinds) || size >= ID_LIMIT || (stages != 2 && stages != 3))
        return fail(PyExc_ValueError, "not a vocabulary");
    owned->tokens = PyMem_New(Token, (size_t)size);
    owned->parts = PyMem_New(uint32_t, (size_t)size *LONGEST_COMPOSITION);
    if (!owned->tokens || !owned->parts) return PyErr_NoMemory(), false;
    owned->vocabulary = (Vocabulary){owned->tokens, (uint32_t)size, stages};
    uint32_t *parts = owned->parts;
    for (uint32_t id = 0; id < size; id++) {
        uint8_t kind = (uint8_t)PyBytes_AS_STRING(kinds)[id];
        if (kind > KIND_COMPOSITION) return fail(PyExc_ValueError, "unknown kind");
        owned->tokens[id].kind = kind;
        if (!read_token(PyTuple_GET_ITEM(values, id), owned->tokens, id, parts)) return false;
        if (kind == KIND_BYTE || kind == KIND_COMPOSITION) parts += owned->tokens[id].size;
    }
    return true;
}

void release_vocabulary(OwnedVocabulary *owned) {
    PyMem_Free(owned->tokens);
    PyMem_Free(owned->parts);
}

bool read_ids(PyObject *object, Py_buffer *view) {
    if (PyObject_GetBuffer(object, view, PyBUF_FORMAT | PyBUF_C_CONTIGUOUS) < 0) return false;
    bool is_unsigned = !strcmp(view->format, "I") || !strcmp(view->format, "L");
    bool aligned = view->len == 0 || (uintptr_t)view->buf % sizeof(uint32_t) == 0;
    if (is_unsigned && aligned && view->itemsize == sizeof(uint32_t)) return true;
    PyBuffer_Release(view);
    return fail(PyExc_TypeError, "expected a buffer of uint32");
}

bool read_columns(PyObject *const *columns, Py_buffer *views, size_t count) {
    size_t read = 0;
    while (read < count && read_ids(columns[read], &views[read])) read++;
    if (read < count) release_columns(views, read);
    return read == count;
}

void release_columns(Py_buffer *views, size_t count) {
    while (count) PyBuffer_Release(&views[--count]);
}

static bool refuse_too_many_strings(void) {
    PyObject *errors = PyImport_ImportModule("tokstage.errors");
    PyObject *type = errors ? PyObject_GetAttrString(errors, "VocabularyError") : NULL;
    if (type)
        fail(type, "The tokens, or the candidates for them, need more than the 64 MiB that the C "
                   "engine can search. Ask for fewer IDs, or a lower --max-token-bytes.");
    Py_XDECREF(type);
    Py_XDECREF(errors);
    return false;
}

bool check_outcome(Outcome outcome) {
    if (outcome == NO_MEMORY) return PyErr_NoMemory(), false;
    if (outcome == TOO_MANY_STRINGS) return refuse_too_many_strings();
    return outcome == BUILT ||
           fail(PyExc_ValueError, "a byte has no string, or one is too long or bad");
}
