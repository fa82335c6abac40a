/* Decoder. Any number of threads may use one at once. */
#include "binding.h"

#include "../c/decode.h"

#define USUAL_MOST_BYTES 10 /* for each ID of a text */

typedef struct {
    PyObject_HEAD
    PyObject *lexer;
    Decoder decoder;
} DecoderObject;

static PyObject *decoder_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    LexerObject *lexer;
    PyObject *kinds, *values;
    int stages;
    if (!PyArg_ParseTuple(args, "O!SO!i", &LexerType, &lexer, &kinds, &PyTuple_Type, &values,
                          &stages))
        return NULL;
    OwnedVocabulary owned;
    DecoderObject *self = NULL;
    if (read_vocabulary(kinds, values, stages, &owned))
        self = (DecoderObject *)type->tp_alloc(type, 0);
    if (self) {
        self->lexer = Py_NewRef(lexer);
        if (!decoder_init(&self->decoder, &lexer->lexer, owned.vocabulary)) {
            Py_CLEAR(self);
            PyErr_NoMemory();
        }
    }
    release_vocabulary(&owned);
    return (PyObject *)self;
}

static void decoder_dealloc(PyObject *object) {
    DecoderObject *self = (DecoderObject *)object;
    decoder_free(&self->decoder);
    Py_DECREF(self->lexer);
    Py_TYPE(self)->tp_free(self);
}

/* The text, or None if it does not fit in `room` or an ID is unknown. */
static PyObject *decode_within(const Decoder *decoder, const uint32_t *ids, size_t count,
                               DecodeOptions options, size_t room) {
    PyObject *text = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)room);
    if (!text) return NULL;
    uint8_t *out = (uint8_t *)PyBytes_AS_STRING(text);
    PyThreadState *state = release_gil_for(count);
    prefer_huge_pages(out, room);
    size_t size = decode_ids(decoder, ids, count, options, out, room);
    retake_gil(state);
    if (size != SIZE_MAX) return _PyBytes_Resize(&text, (Py_ssize_t)size) < 0 ? NULL : text;
    Py_DECREF(text);
    Py_RETURN_NONE;
}

/* Measuring first would add a third to the time, so it is done only if a guess falls short. */
static PyObject *decode_to_bytes(const Decoder *decoder, const uint32_t *ids, size_t count,
                                 DecodeOptions options) {
    PyObject *text = decode_within(decoder, ids, count, options, (count + 16) * USUAL_MOST_BYTES);
    if (text != Py_None) return text;
    size_t room = decoded_room(decoder, ids, count);
    if (room != SIZE_MAX) Py_SETREF(text, decode_within(decoder, ids, count, options, room));
    if (text != Py_None) return text;
    Py_DECREF(text);
    return PyErr_Format(PyExc_IndexError, "unknown ID");
}

static PyObject *decoder_decode(PyObject *self, PyObject *args) {
    PyObject *ids, *shown;
    int replace_invalid;
    Py_buffer view;
    if (!PyArg_ParseTuple(args, "OOp", &ids, &shown, &replace_invalid) || !read_ids(ids, &view))
        return NULL;
    DecodeOptions options = {.shows_all = shown == Py_True, .replace_invalid = replace_invalid};
    if (PyBytes_Check(shown)) {
        options.shown = (const uint8_t *)PyBytes_AS_STRING(shown);
        options.listed = (size_t)PyBytes_GET_SIZE(shown);
    }
    PyObject *text =
        decode_to_bytes(&((DecoderObject *)self)->decoder, view.buf, count_of(&view), options);
    PyBuffer_Release(&view);
    return text;
}

static PyMethodDef decoder_methods[] = {
    {"decode", decoder_decode, METH_VARARGS, NULL},
    {0},
};

PyTypeObject DecoderType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tokstage.engine._native.Decoder",
    .tp_basicsize = sizeof(DecoderObject),
    .tp_new = decoder_new,
    .tp_dealloc = decoder_dealloc,
    .tp_methods = decoder_methods,
};
