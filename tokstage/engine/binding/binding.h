/* The Python face of the engine: it converts arguments, releases the GIL and calls ../c.
 * tokstage/engine/_native.pyi describes it. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "../c/scan.h"
#include "../c/tree.h"
#include "../c/vocabulary.h"

/* Below this many bytes or IDs, handing over the GIL costs more than the work. */
#define WORTH_RELEASING 2048

typedef struct {
    PyObject_HEAD
    PyObject *classes;
    Lexer lexer;
} LexerObject;

extern PyTypeObject LexerType, CounterType, EncoderType, DecoderType, MatcherType, FinderType;

/* A fresh seed for a hash table. Call it with the GIL. */
uint64_t new_seed(void);

static inline const Kernel *kernel_for(bool avx2) {
    return avx2 && avx2_kernel() ? avx2_kernel() : &PORTABLE_KERNEL;
}

static inline PyThreadState *release_gil_for(size_t work) {
    return work >= WORTH_RELEASING ? PyEval_SaveThread() : NULL;
}

static inline void retake_gil(PyThreadState *state) {
    if (state) PyEval_RestoreThread(state);
}

/* The functions below return false with an exception set. */

bool check_outcome(Outcome outcome);

/* Gives up `item`, which is NULL after a failure. */
static inline bool append_new(PyObject *list, PyObject *item) {
    bool appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return appended;
}

/* Reads a str, a bytes-like object or a Chunk. Release `view` when done with `chunk`. */
bool read_chunk(PyObject *item, Chunk *chunk, Py_buffer *view);

typedef struct {
    PyObject *items;
    Chunk *chunks;
    Py_buffer *views;
    size_t count, bytes;
} Batch;

/* Both must be released, even after a failure. */
bool read_batch(PyObject *sequence, Batch *batch);
void release_batch(Batch *batch);

typedef struct {
    Vocabulary vocabulary;
    Token *tokens;
    uint32_t *parts;
} OwnedVocabulary;

/* The texts stay valid for as long as the tuple `values` lives. */
bool read_vocabulary(PyObject *kinds, PyObject *values, int stages, OwnedVocabulary *owned);
void release_vocabulary(OwnedVocabulary *owned);

/* A contiguous, aligned buffer of uint32. Release `view` after a success. */
bool read_ids(PyObject *object, Py_buffer *view);
/* Several such buffers. Release them after a success. */
bool read_columns(PyObject *const *columns, Py_buffer *views, size_t count);
void release_columns(Py_buffer *views, size_t count);

static inline size_t count_of(const Py_buffer *view) {
    return (size_t)view->len / sizeof(uint32_t);
}

typedef struct {
    PyObject *owner; /* NULL after a failure */
    uint32_t *ids;
} IdArray;

IdArray new_id_array(size_t count);
/* Gives up `owner` for a memoryview of the first `count` IDs; NULL on failure. */
PyObject *finish_id_array(IdArray array, size_t count);

PyObject *weigh_candidates(PyObject *module, PyObject *args);
PyObject *frequent_sequences(PyObject *module, PyObject *args);
PyObject *shaped_strings(PyObject *module, PyObject *args);
PyObject *tally_ids(PyObject *module, PyObject *args);
PyObject *json_texts(PyObject *module, PyObject *args);
PyObject *secrets_of(PyObject *module, PyObject *args);
PyObject *spans_of(PyObject *module, PyObject *args);
PyObject *merge_records(PyObject *module, PyObject *args);
PyObject *unpack_records(PyObject *module, PyObject *block);
