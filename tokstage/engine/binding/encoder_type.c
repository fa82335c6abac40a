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
static bool encode_batch(EncoderObject *self, const Batch *batch, Framing framing, uint32_t *ids,
                         uint32_t **ends) {
    Loan *loan = borrow_workspace(self);
    PyThreadState *state = release_gil_for(batch->bytes);
    bool encoded = loan && encode_chunks(&self->encoder, &loan->workspace, batch->chunks,
                                         batch->count, framing, ids, ends);
    retake_gil(state);
    return return_workspace(self, loan, encoded);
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
    size_t room = most_ids(chunk.size);
    uint32_t *ids = room <= STACK_IDS ? on_stack : PyMem_New(uint32_t, room), *end;
    Batch batch = {.chunks = &chunk, .count = 1, .bytes = chunk.size};
    PyObject *list = NULL;
    if (!ids) PyErr_NoMemory();
    else if (encode_batch(self, &batch, (Framing){0}, ids, &end))
        list = list_of_ids(self, ids, (size_t)(end - ids));
    if (ids != on_stack) PyMem_Free(ids);
    PyBuffer_Release(&view);
    return list;
}

static PyObject *list_of_bounds(uint32_t *const *bounds, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *bound = PyLong_FromSsize_t(bounds[i] - bounds[0]);
        if (bound) PyList_SET_ITEM(list, (Py_ssize_t)i, bound);
        else Py_CLEAR(list);
    }
    return list;
}

static PyObject *ids_and_bounds(EncoderObject *self, const Batch *batch, Framing framing,
                                uint32_t **bounds) {
    IdArray array = new_id_array(most_ids(batch->bytes) + 2 * batch->count);
    if (!array.owner) return NULL;
    bounds[0] = array.ids;
    bool encoded = encode_batch(self, batch, framing, array.ids, bounds + 1);
    PyObject *list = encoded ? list_of_bounds(bounds, batch->count + 1) : NULL;
    if (!list) {
        Py_DECREF(array.owner);
        return NULL;
    }
    size_t count = (size_t)(bounds[batch->count] - array.ids);
    return Py_BuildValue("NN", finish_id_array(array, count), list);
}

static PyObject *encoder_encode_batch(PyObject *self, PyObject *args) {
    PyObject *texts, *result = NULL;
    int bos, eos;
    if (!PyArg_ParseTuple(args, "Opp", &texts, &bos, &eos)) return NULL;
    Batch batch;
    if (read_batch(texts, &batch)) {
        uint32_t **bounds = PyMem_New(uint32_t *, batch.count + 1);
        result = bounds ? ids_and_bounds((EncoderObject *)self, &batch, (Framing){bos, eos}, bounds)
                        : PyErr_NoMemory();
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
