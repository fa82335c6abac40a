/* Encoder. Any number of threads may use one at once. */
#include "binding.h"

#include "../c/encode.h"

#define STACK_IDS 1024

/* A call borrows a workspace from the idle list; the GIL guards the list. */
typedef struct Loan {
    Workspace workspace;
    struct Loan *next;
} Loan;

typedef struct {
    PyObject_HEAD
    PyObject *lexer, *on_unknown;
    PyObject **numbers; /* each ID as an int, made when first needed */
    uint32_t size;
    Loan *idle;
    Encoder encoder;
} EncoderObject;

static PyObject *encoder_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    LexerObject *lexer;
    PyObject *kinds, *values, *on_unknown;
    int stages;
    if (!PyArg_ParseTuple(args, "O!SO!iO", &LexerType, &lexer, &kinds, &PyTuple_Type, &values,
                          &stages, &on_unknown))
        return NULL;
    OwnedVocabulary owned;
    EncoderObject *self = NULL;
    if (read_vocabulary(kinds, values, stages, &owned))
        self = (EncoderObject *)type->tp_alloc(type, 0);
    if (self) {
        self->lexer = Py_NewRef(lexer);
        self->on_unknown = Py_NewRef(on_unknown);
        self->size = owned.vocabulary.size + WORD_BOUND_ID + 1;
        self->numbers = PyMem_Calloc(self->size, sizeof *self->numbers);
        Outcome outcome = self->numbers ? encoder_init(&self->encoder, &lexer->lexer,
                                                       owned.vocabulary, new_seed())
                                        : NO_MEMORY;
        if (!check_outcome(outcome)) Py_CLEAR(self);
    }
    release_vocabulary(&owned);
    return (PyObject *)self;
}

static void free_loan(Loan *loan) {
    if (loan) workspace_free(&loan->workspace);
    PyMem_Free(loan);
}

static void encoder_dealloc(PyObject *object) {
    EncoderObject *self = (EncoderObject *)object;
    for (Loan *loan; (loan = self->idle); free_loan(loan)) self->idle = loan->next;
    for (uint32_t id = 0; self->numbers && id < self->size; id++) Py_XDECREF(self->numbers[id]);
    PyMem_Free(self->numbers);
    encoder_free(&self->encoder);
    Py_DECREF(self->lexer);
    Py_DECREF(self->on_unknown);
    Py_TYPE(self)->tp_free(self);
}

static Loan *borrow_workspace(EncoderObject *self) {
    Loan *loan = self->idle;
    if (loan) {
        self->idle = loan->next;
        return loan;
    }
    loan = PyMem_Calloc(1, sizeof *loan);
    if (loan && workspace_init(&loan->workspace, &self->encoder, new_seed())) return loan;
    free_loan(loan);
    return NULL;
}

/* Takes the workspace back, and reports the characters that were lost. */
static bool return_workspace(EncoderObject *self, Loan *loan, bool encoded) {
    if (!encoded) {
        free_loan(loan);
        return PyErr_NoMemory(), false;
    }
    Buffer unknown = loan->workspace.unknown;
    loan->workspace.unknown = (Buffer){0};
    loan->next = self->idle;
    self->idle = loan;
    if (!unknown.size) return true;
    Py_ssize_t count = (Py_ssize_t)(unknown.size / sizeof(Py_UCS4));
    PyObject *lost = PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, unknown.data, count);
    buffer_free(&unknown);
    PyObject *result = lost ? PyObject_CallOneArg(self->on_unknown, lost) : NULL;
    Py_XDECREF(lost);
    Py_XDECREF(result);
    return result != NULL;
}

/* Encodes the chunks one after another, and notes in `ends` where each one's IDs stop. */
static bool encode_batch(EncoderObject *self, const Batch *batch, bool bos, bool eos, uint32_t *ids,
                         size_t *ends) {
    Loan *loan = borrow_workspace(self);
    uint32_t *out = loan ? ids : NULL;
    PyThreadState *state = release_gil_for(batch->bytes);
    for (size_t i = 0; out && i < batch->count; i++) {
        if (i + 1 < batch->count) scan_prefetch(batch->chunks[i + 1]);
        if (bos) *out++ = BOS_ID;
        out = encode_chunk(&self->encoder, &loan->workspace, batch->chunks[i], out);
        if (out && eos) *out++ = EOS_ID;
        if (out) ends[i] = (size_t)(out - ids);
    }
    retake_gil(state);
    return return_workspace(self, loan, out != NULL);
}

static PyObject *list_of_ids(EncoderObject *self, const uint32_t *ids, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject **number = &self->numbers[ids[i]];
        if (!*number) *number = PyLong_FromUnsignedLong(ids[i]);
        if (*number) PyList_SET_ITEM(list, (Py_ssize_t)i, Py_NewRef(*number));
        else Py_CLEAR(list);
    }
    return list;
}

static PyObject *encoder_encode(PyObject *object, PyObject *text) {
    EncoderObject *self = (EncoderObject *)object;
    Chunk chunk;
    Py_buffer view;
    if (!read_chunk(text, &chunk, &view)) return NULL;
    uint32_t on_stack[STACK_IDS];
    size_t room = most_ids(chunk.size), count = 0;
    uint32_t *ids = room <= STACK_IDS ? on_stack : PyMem_New(uint32_t, room);
    Batch batch = {.chunks = &chunk, .count = 1, .bytes = chunk.size};
    PyObject *list = NULL;
    if (!ids) PyErr_NoMemory();
    else if (encode_batch(self, &batch, false, false, ids, &count))
        list = list_of_ids(self, ids, count);
    if (ids != on_stack) PyMem_Free(ids);
    PyBuffer_Release(&view);
    return list;
}

static PyObject *list_of_sizes(const size_t *sizes, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *size = PyLong_FromSize_t(sizes[i]);
        if (size) PyList_SET_ITEM(list, (Py_ssize_t)i, size);
        else Py_CLEAR(list);
    }
    return list;
}

static PyObject *encode_to_view(EncoderObject *self, const Batch *batch, bool bos, bool eos,
                                size_t *bounds) {
    IdArray array = new_id_array(most_ids(batch->bytes) + 2 * batch->count);
    if (!array.owner) return NULL;
    if (encode_batch(self, batch, bos, eos, array.ids, bounds + 1))
        return finish_id_array(array, bounds[batch->count]);
    Py_DECREF(array.owner);
    return NULL;
}

static PyObject *encoder_encode_batch(PyObject *self, PyObject *args) {
    PyObject *texts, *result = NULL;
    int bos, eos;
    if (!PyArg_ParseTuple(args, "Opp", &texts, &bos, &eos)) return NULL;
    Batch batch;
    if (read_batch(texts, &batch)) {
        size_t *bounds = PyMem_Calloc(batch.count + 1, sizeof *bounds);
        PyObject *view = bounds ? encode_to_view((EncoderObject *)self, &batch, bos, eos, bounds)
                                : PyErr_NoMemory();
        if (view) result = Py_BuildValue("NN", view, list_of_sizes(bounds, batch.count + 1));
        PyMem_Free(bounds);
    }
    release_batch(&batch);
    return result;
}

static PyMethodDef encoder_methods[] = {
    {"encode", encoder_encode, METH_O, NULL},
    {"encode_batch", encoder_encode_batch, METH_VARARGS, NULL},
    {0},
};

PyTypeObject EncoderType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tokstage.engine._native.Encoder",
    .tp_basicsize = sizeof(EncoderObject),
    .tp_new = encoder_new,
    .tp_dealloc = encoder_dealloc,
    .tp_methods = encoder_methods,
};
