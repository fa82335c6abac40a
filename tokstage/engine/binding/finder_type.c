/* Finder: a tree on its own, for the learner. Any number of threads may use one at once. */
#include "binding.h"

typedef struct {
    PyObject_HEAD
    Tree tree;
} FinderObject;

static PyObject *finder_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *sequence, *self = NULL;
    int avx2;
    if (!PyArg_ParseTuple(args, "pO", &avx2, &sequence)) return NULL;
    Batch batch;
    String *strings = NULL;
    if (read_batch(sequence, &batch) && !(strings = PyMem_New(String, batch.count)))
        PyErr_NoMemory();
    if (strings && (self = type->tp_alloc(type, 0))) {
        for (uint32_t id = 0; id < batch.count; id++)
            strings[id] = (String){batch.chunks[id].data, (uint32_t)batch.chunks[id].size, id};
        PyThreadState *state = release_gil_for(batch.bytes);
        Outcome outcome =
            tree_init(&((FinderObject *)self)->tree, kernel_for(avx2), strings, batch.count);
        retake_gil(state);
        if (!check_outcome(outcome)) Py_CLEAR(self);
    }
    PyMem_Free(strings);
    release_batch(&batch);
    return self;
}

static void finder_dealloc(PyObject *self) {
    tree_free(&((FinderObject *)self)->tree);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *search(PyObject *self, PyObject *data, bool everywhere) {
    const Tree *tree = &((FinderObject *)self)->tree;
    Py_buffer view;
    if (PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) < 0) return NULL;
    size_t size = (size_t)view.len, count = size;
    Tile *tile = PyMem_Malloc(sizeof *tile);
    IdArray array = tile ? new_id_array(size + COVER_SPARE) : (IdArray){PyErr_NoMemory(), NULL};
    if (array.owner) {
        PyThreadState *state = release_gil_for(size);
        if (everywhere) find_longest(tree, tile, view.buf, size, array.ids);
        else
            count = (size_t)(cover_with_longest(tree, tile, view.buf, size, array.ids) - array.ids);
        retake_gil(state);
    }
    PyMem_Free(tile);
    PyBuffer_Release(&view);
    return array.owner ? finish_id_array(array, count) : NULL;
}

static PyObject *finder_longest(PyObject *self, PyObject *data) { return search(self, data, true); }
static PyObject *finder_cover(PyObject *self, PyObject *data) { return search(self, data, false); }

static PyMethodDef finder_methods[] = {
    {"longest", finder_longest, METH_O, NULL},
    {"cover", finder_cover, METH_O, NULL},
    {0},
};

PyTypeObject FinderType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tokstage.engine._native.Finder",
    .tp_basicsize = sizeof(FinderObject),
    .tp_new = finder_new,
    .tp_dealloc = finder_dealloc,
    .tp_methods = finder_methods,
};
