/* Matcher: a trie on its own, for the learner and for joining chunks' IDs. */
#include "binding.h"

#include "../c/trie.h"

typedef struct {
    PyObject_HEAD
    Trie trie;
} MatcherObject;

static bool are_valid(Recipes recipes, size_t symbols) {
    size_t start = 0;
    for (size_t i = 0; i < recipes.count; start = recipes.ends[i++])
        if (recipes.ends[i] < start + 2 || recipes.ids[i] >= ID_LIMIT) return false;
    for (size_t i = 0; i < symbols; i++)
        if (recipes.symbols[i] >= ID_LIMIT) return false;
    return start == symbols;
}

static PyObject *matcher_from(PyTypeObject *type, const Kernel *kernel, const Py_buffer views[3]) {
    Recipes recipes = {views[0].buf, views[1].buf, views[2].buf, count_of(&views[1])};
    if (count_of(&views[2]) != recipes.count || !are_valid(recipes, count_of(&views[0])))
        return PyErr_Format(PyExc_ValueError, "bad recipes");
    MatcherObject *self = (MatcherObject *)type->tp_alloc(type, 0);
    if (!self || trie_init(&self->trie, kernel, recipes, new_seed())) return (PyObject *)self;
    Py_DECREF(self);
    return PyErr_NoMemory();
}

static PyObject *matcher_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *columns[3];
    Py_buffer views[3];
    int avx2;
    if (!PyArg_ParseTuple(args, "pOOO", &avx2, &columns[0], &columns[1], &columns[2])) return NULL;
    if (!read_columns(columns, views, 3)) return NULL;
    PyObject *self = matcher_from(type, kernel_for(avx2), views);
    release_columns(views, 3);
    return self;
}

static void matcher_dealloc(PyObject *self) {
    trie_free(&((MatcherObject *)self)->trie);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *matcher_replace(PyObject *self, PyObject *ids) {
    Py_buffer view;
    if (!read_ids(ids, &view)) return NULL;
    size_t count = count_of(&view);
    IdArray array = new_id_array(count + LANES);
    PyObject *tokens = NULL;
    if (array.owner) {
        PyThreadState *state = release_gil_for(count);
        Replaced done =
            trie_replace(&((MatcherObject *)self)->trie, view.buf, count, false, array.ids);
        retake_gil(state);
        tokens = finish_id_array(array, done.written);
    }
    PyBuffer_Release(&view);
    return tokens;
}

static PyMethodDef matcher_methods[] = {
    {"replace", matcher_replace, METH_O, NULL},
    {0},
};

PyTypeObject MatcherType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tokstage.engine._native.Matcher",
    .tp_basicsize = sizeof(MatcherObject),
    .tp_new = matcher_new,
    .tp_dealloc = matcher_dealloc,
    .tp_methods = matcher_methods,
};
