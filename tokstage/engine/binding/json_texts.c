/* One field of many lines of JSON, parsed without the GIL. */
#include "binding.h"

#include "../c/json.h"

/* Text i lies from `bounds[i]` to `bounds[i + 1]`. */
static bool parse_lines(const Batch *lines, Bytes key, uint8_t **bounds) {
    for (size_t i = 0; i < lines->count; i++) {
        Chunk line = lines->chunks[i];
        bounds[i + 1] = json_text((Bytes){line.data, line.data + line.size}, key, bounds[i]);
        if (!bounds[i + 1]) return false;
    }
    return true;
}

static PyObject *list_of_texts(uint8_t **bounds, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *text = PyBytes_FromStringAndSize((char *)bounds[i], bounds[i + 1] - bounds[i]);
        if (text) PyList_SET_ITEM(list, (Py_ssize_t)i, text);
        else Py_CLEAR(list);
    }
    return list;
}

static PyObject *texts_in(const Batch *lines, Bytes key) {
    uint8_t **bounds = PyMem_New(uint8_t *, lines->count + 1), *room = PyMem_Malloc(lines->bytes);
    PyObject *texts = NULL;
    if (bounds && room) {
        bounds[0] = room;
        PyThreadState *state = release_gil_for(lines->bytes / 16);
        bool is_plain = parse_lines(lines, key, bounds);
        retake_gil(state);
        texts = is_plain ? list_of_texts(bounds, lines->count) : Py_NewRef(Py_None);
    } else {
        PyErr_NoMemory();
    }
    PyMem_Free(room);
    PyMem_Free(bounds);
    return texts;
}

PyObject *json_texts(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *sequence;
    const uint8_t *key;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "Os#", &sequence, &key, &size)) return NULL;
    Batch lines;
    PyObject *texts = NULL;
    if (read_batch(sequence, &lines)) texts = texts_in(&lines, (Bytes){key, key + size});
    release_batch(&lines);
    return texts;
}
