/* The secrets in a batch of texts. */
#include "binding.h"

#include "../c/secrets.h"

static bool read_prefixes(PyObject *pairs, Shapes *shapes) {
    shapes->prefix_count = (size_t)PyTuple_GET_SIZE(pairs);
    for (size_t i = 0; i < shapes->prefix_count; i++) {
        const char *text;
        Py_ssize_t size, followers;
        if (!PyArg_Parse(PyTuple_GET_ITEM(pairs, i), "(y#n)", &text, &size, &followers))
            return false;
        if (i >= MOST_PREFIXES || size < 2)
            return PyErr_Format(PyExc_ValueError, "too many prefixes, or too short"), false;
        shapes->prefixes[i] = (Prefix){(const uint8_t *)text, (size_t)size, (size_t)followers};
    }
    return true;
}

static PyObject *list_secrets(Buffer found) {
    const Secret *secrets = (const Secret *)found.data;
    PyObject *list = PyList_New((Py_ssize_t)(found.size / sizeof(Secret)));
    for (Py_ssize_t i = 0; list && i < PyList_GET_SIZE(list); i++) {
        PyObject *item = Py_BuildValue("nnn", secrets[i].text, secrets[i].start, secrets[i].end);
        if (item) PyList_SET_ITEM(list, i, item);
        else Py_CLEAR(list);
    }
    return list;
}

PyObject *secrets_of(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *letters, *kinds, *prefixes, *texts, *result = NULL;
    int avx2;
    if (!PyArg_ParseTuple(args, "pSSO!O", &avx2, &letters, &kinds, &PyTuple_Type, &prefixes,
                          &texts))
        return NULL;
    if (PyBytes_GET_SIZE(letters) != LETTER_PAIRS || PyBytes_GET_SIZE(kinds) != KIND_TRIPLES)
        return PyErr_Format(PyExc_ValueError, "tables of odds of the wrong size");
    Shapes shapes = {
        .kernel = kernel_for(avx2),
        .letter_odds = (const int8_t *)PyBytes_AS_STRING(letters),
        .kind_odds = (const int8_t *)PyBytes_AS_STRING(kinds),
    };
    if (!read_prefixes(prefixes, &shapes)) return NULL;
    shapes_prepare(&shapes);

    Batch batch;
    Buffer found = {0};
    bool done = read_batch(texts, &batch);
    if (done) {
        PyThreadState *state = release_gil_for(batch.bytes);
        for (size_t i = 0; done && i < batch.count; i++)
            done = find_secrets(&shapes, batch.chunks[i], i, &found);
        retake_gil(state);
        result = done ? list_secrets(found) : PyErr_NoMemory();
    }
    release_batch(&batch);
    buffer_free(&found);
    return result;
}
