/* The offsets of tokens, where making the tuples is all the work. */
#include "binding.h"

static PyObject *new_pair(PyObject *first, PyObject *second) {
    PyObject *pair = first && second ? PyTuple_Pack(2, first, second) : NULL;
    if (pair) PyObject_GC_UnTrack(pair); /* two numbers are in no cycle */
    return pair;
}

static PyObject *list_spans(PyObject *ids, const uint32_t *advances, const uint32_t *widths,
                            size_t size) {
    PyObject *spans = PyList_New(PyList_GET_SIZE(ids)), *last = PyLong_FromLong(0);
    size_t at = 0;
    for (Py_ssize_t i = 0; spans && i < PyList_GET_SIZE(spans); i++) {
        PyObject *item = PyList_GetItem(ids, i);
        size_t id = item ? PyLong_AsSize_t(item) : SIZE_MAX;
        if (id >= size) {
            PyErr_SetString(PyExc_IndexError, "unknown ID");
            Py_CLEAR(spans);
            break;
        }
        at += advances[id];
        PyObject *start = widths[id] == advances[id]
                              ? Py_XNewRef(last)
                              : PyLong_FromSsize_t((Py_ssize_t)(at - widths[id]));
        Py_XSETREF(last, PyLong_FromSize_t(at));
        PyObject *span = new_pair(start, last);
        Py_XDECREF(start);
        if (span) PyList_SET_ITEM(spans, i, span);
        else Py_CLEAR(spans);
    }
    Py_XDECREF(last);
    return spans;
}

PyObject *spans_of(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *ids, *columns[2];
    Py_buffer views[2];
    if (!PyArg_ParseTuple(args, "O!OO", &PyList_Type, &ids, &columns[0], &columns[1]) ||
        !read_columns(columns, views, 2))
        return NULL;
    PyObject *spans = list_spans(ids, views[0].buf, views[1].buf,
                                 smaller(count_of(&views[0]), count_of(&views[1])));
    release_columns(views, 2);
    return spans;
}
