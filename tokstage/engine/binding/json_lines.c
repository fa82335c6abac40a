/* The texts of JSON Lines, read without the GIL. */
#include "binding.h"

#include "../c/json_lines.h"

static PyObject *list_of_texts(const uint8_t *texts, const size_t *ends, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0, start = 0; list && i < count; start = ends[i++]) {
        PyObject *text =
            PyBytes_FromStringAndSize((const char *)texts + start, (Py_ssize_t)(ends[i] - start));
        if (text) PyList_SET_ITEM(list, (Py_ssize_t)i, text);
        else Py_CLEAR(list);
    }
    return list;
}

PyObject *json_texts(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *block;
    const uint8_t *key;
    Py_ssize_t key_size;
    if (!PyArg_ParseTuple(args, "Sy#", &block, &key, &key_size)) return NULL;
    const uint8_t *start = (const uint8_t *)PyBytes_AS_STRING(block);
    size_t size = (size_t)PyBytes_GET_SIZE(block);
    uint8_t *texts = malloc(size + JSON_STEP);
    JsonReader reader = {start, start + size, texts};
    Buffer ends = {0};
    bool is_plain = true, has_room = texts != NULL;
    PyThreadState *state = release_gil_for(size);
    while (is_plain && has_room && reader.at < reader.end) {
        is_plain = read_json_line(&reader, key, (size_t)key_size);
        has_room = buffer_append(&ends, &(size_t){(size_t)(reader.out - texts)}, sizeof(size_t));
    }
    retake_gil(state);
    PyObject *list = !has_room ? PyErr_NoMemory()
                     : is_plain
                         ? list_of_texts(texts, (size_t *)ends.data, ends.size / sizeof(size_t))
                         : Py_NewRef(Py_None);
    buffer_free(&ends);
    free(texts);
    return list;
}
