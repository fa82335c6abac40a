/* The module itself, and the Rules that its other types are built on. */
#include "binding.h"

static uint64_t random_state;

uint64_t new_seed(void) { return next_random(&random_state); }

static const char *const SCHEME_NAMES[SCHEMES] = {
    [SCHEME_EXACT] = "exact",
    [SCHEME_LITERAL] = "literal",
    [SCHEME_MSE_GLM] = "mse-glm",
};

static PyObject *lexer_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    static char *names[] = {"scheme", "classes", "folds_case", "longest_unit", "avx2", NULL};
    PyObject *classes;
    const char *name;
    int folds_case, avx2;
    Py_ssize_t longest_unit;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "sSpnp", names, &name, &classes, &folds_case,
                                     &longest_unit, &avx2))
        return NULL;
    Scheme scheme = 0;
    while (scheme < SCHEMES && strcmp(name, SCHEME_NAMES[scheme])) scheme++;
    if (scheme == SCHEMES)
        return PyErr_Format(PyExc_ValueError, "this engine does not know the scheme '%s'", name);
    if (PyBytes_GET_SIZE(classes) != CODE_POINTS || longest_unit < 16)
        return PyErr_Format(PyExc_ValueError, "lexer that this engine cannot follow");
    LexerObject *self = (LexerObject *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->classes = Py_NewRef(classes);
    self->lexer = (Lexer){
        .classes = (const uint8_t *)PyBytes_AS_STRING(classes),
        .scheme = scheme,
        .folds_case = folds_case,
        .longest_unit = (size_t)longest_unit,
        .kernel = kernel_for(avx2),
    };
    ascii_prepare(&self->lexer.ascii, self->lexer.classes);
    return (PyObject *)self;
}

static void lexer_dealloc(PyObject *self) {
    Py_DECREF(((LexerObject *)self)->classes);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject LexerType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tokstage.engine._native.Lexer",
    .tp_basicsize = sizeof(LexerObject),
    .tp_new = lexer_new,
    .tp_dealloc = lexer_dealloc,
};

static PyObject *valid_prefix(PyObject *Py_UNUSED(module), PyObject *data) {
    Py_buffer view;
    if (PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) < 0) return NULL;
    PyThreadState *state = release_gil_for((size_t)view.len / 16);
    size_t size = valid_utf8_prefix(view.buf, (size_t)view.len);
    retake_gil(state);
    PyBuffer_Release(&view);
    return PyLong_FromSize_t(size);
}

static PyMethodDef functions[] = {
    {"valid_prefix", valid_prefix, METH_O, NULL},
    {"weigh", weigh_candidates, METH_VARARGS, NULL},
    {"find_sequences", frequent_sequences, METH_VARARGS, NULL},
    {"shaped", shaped_strings, METH_VARARGS, NULL},
    {"tally", tally_ids, METH_VARARGS, NULL},
    {"spans", spans_of, METH_VARARGS, NULL},
    {"secrets", secrets_of, METH_VARARGS, NULL},
    {"json_texts", json_texts, METH_VARARGS, NULL},
    {"merge_records", merge_records, METH_VARARGS, NULL},
    {"unpack_records", unpack_records, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tokstage.engine._native",
    .m_size = -1,
    .m_methods = functions,
};

static bool seed_from_system(void) {
    PyObject *os = PyImport_ImportModule("os");
    PyObject *bytes = os ? PyObject_CallMethod(os, "urandom", "i", 8) : NULL;
    bool seeded = bytes && PyBytes_Check(bytes) && PyBytes_GET_SIZE(bytes) == 8;
    if (seeded) random_state = load64((const uint8_t *)PyBytes_AS_STRING(bytes));
    Py_XDECREF(bytes);
    Py_XDECREF(os);
    return seeded;
}

PyMODINIT_FUNC PyInit__native(void) {
    PyTypeObject *types[] = {&LexerType,   &CounterType, &EncoderType,
                             &DecoderType, &MatcherType, &FinderType};
    PyObject *module = seed_from_system() ? PyModule_Create(&definition) : NULL;
    for (size_t i = 0; module && i < sizeof types / sizeof *types; i++)
        if (PyModule_AddType(module, types[i]) < 0) Py_CLEAR(module);
    if (module && PyModule_AddObjectRef(module, "HAS_AVX2", avx2_kernel() ? Py_True : Py_False) < 0)
        Py_CLEAR(module);
    return module;
}
