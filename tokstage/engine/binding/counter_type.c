/* Counter, and the functions on the records that it gives. */
#include "binding.h"

#include "../c/count.h"
#include "../c/records.h"

#define BLOCK_BYTES ((size_t)256 << 10)

typedef struct {
    PyObject_HEAD
    PyObject *lexer;
    Counter counter;
} CounterObject;

static PyObject *counter_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    LexerObject *lexer;
    if (!PyArg_ParseTuple(args, "O!", &LexerType, &lexer)) return NULL;
    CounterObject *self = (CounterObject *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->lexer = Py_NewRef(lexer);
    self->counter.lexer = &lexer->lexer;
    if (table_init(&self->counter.units, lexer->lexer.kernel, 0, new_seed()))
        return (PyObject *)self;
    Py_DECREF(self);
    return PyErr_NoMemory();
}

static void counter_dealloc(PyObject *object) {
    CounterObject *self = (CounterObject *)object;
    table_free(&self->counter.units);
    Py_DECREF(self->lexer);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *counter_add(PyObject *self, PyObject *chunks) {
    Batch batch;
    bool done = read_batch(chunks, &batch);
    if (done) {
        PyThreadState *state = release_gil_for(batch.bytes);
        for (size_t i = 0; done && i < batch.count; i++)
            done = count_chunk(&((CounterObject *)self)->counter, batch.chunks[i]);
        retake_gil(state);
        if (!done) PyErr_NoMemory();
    }
    release_batch(&batch);
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *counter_memory(PyObject *self, PyObject *Py_UNUSED(none)) {
    return PyLong_FromSize_t(table_bytes(&((CounterObject *)self)->counter.units));
}

static PyObject *cut_into_blocks(Records records) {
    PyObject *blocks = PyList_New(0);
    while (blocks && records.left) {
        const uint8_t *start = records.at;
        Record record;
        while ((size_t)(records.at - start) < BLOCK_BYTES && records_peek(records, &record))
            records_skip(&records, record);
        PyObject *block = PyBytes_FromStringAndSize((const char *)start, records.at - start);
        if (!block || PyList_Append(blocks, block) < 0) Py_CLEAR(blocks);
        Py_XDECREF(block);
    }
    return blocks;
}

static PyObject *characters_to_dict(Characters counted) {
    PyObject *characters = PyDict_New();
    for (size_t at = 0; characters && at < counted.seen.size; at += sizeof(uint32_t)) {
        uint32_t point;
        memcpy(&point, counted.seen.data + at, sizeof point);
        PyObject *key = PyUnicode_FromOrdinal((int)point);
        PyObject *count = PyLong_FromUnsignedLongLong(counted.counts[point]);
        if (!key || !count || PyDict_SetItem(characters, key, count) < 0) Py_CLEAR(characters);
        Py_XDECREF(key);
        Py_XDECREF(count);
    }
    return characters;
}

static PyObject *counter_drain(PyObject *self, PyObject *Py_UNUSED(none)) {
    Counter *counter = &((CounterObject *)self)->counter;
    Table empty;
    if (!table_init(&empty, counter->lexer->kernel, 0, new_seed())) return PyErr_NoMemory();
    Buffer records = {0};
    size_t units = counter->units.used;

    PyThreadState *state = release_gil_for(units);
    Characters characters = {.counts = calloc(CODE_POINTS, sizeof *characters.counts)};
    bool done = characters.counts && count_report(counter, &records, &characters);
    table_free(&counter->units); /* before sorting, which needs about as much again */
    counter->units = empty;
    counter->bytes = 0;
    done = done && records_sort(&records, units);
    retake_gil(state);

    PyObject *blocks =
        done ? cut_into_blocks((Records){records.data, records.size}) : PyErr_NoMemory();
    PyObject *result = blocks ? Py_BuildValue("NN", blocks, characters_to_dict(characters)) : NULL;
    buffer_free(&records);
    free(characters.counts);
    buffer_free(&characters.seen);
    return result;
}

static PyMethodDef counter_methods[] = {
    {"add", counter_add, METH_O, NULL},
    {"memory", counter_memory, METH_NOARGS, NULL},
    {"drain", counter_drain, METH_NOARGS, NULL},
    {0},
};

PyTypeObject CounterType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tokstage.engine._native.Counter",
    .tp_basicsize = sizeof(CounterObject),
    .tp_new = counter_new,
    .tp_dealloc = counter_dealloc,
    .tp_methods = counter_methods,
};

static Records records_in(PyObject *bytes) {
    return (Records){(const uint8_t *)PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes)};
}

PyObject *merge_records(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *first, *second;
    if (!PyArg_ParseTuple(args, "SS", &first, &second)) return NULL;
    Records left = records_in(first), right = records_in(second);
    uint8_t *merged = PyMem_Malloc(left.left + right.left);
    if (!merged) return PyErr_NoMemory();
    PyThreadState *state = release_gil_for(left.left + right.left);
    Py_ssize_t size = records_merge(&left, &right, merged) - merged;
    retake_gil(state);
    PyObject *result = Py_BuildValue("y#y#y#", merged, size, left.at, (Py_ssize_t)left.left,
                                     right.at, (Py_ssize_t)right.left);
    PyMem_Free(merged);
    return result;
}

PyObject *unpack_records(PyObject *Py_UNUSED(module), PyObject *block) {
    if (!PyBytes_Check(block)) return PyErr_Format(PyExc_TypeError, "expected bytes");
    PyObject *texts = PyList_New(0), *starts = PyList_New(0), *counts = PyList_New(0);
    bool done = texts && starts && counts;
    Record record;
    for (Records records = records_in(block); done && records_peek(records, &record);) {
        const char *text = (const char *)record.unit.text;
        Py_ssize_t size = (Py_ssize_t)record.unit.size;
        done = append_new(texts, PyUnicode_DecodeUTF8(text, size, "surrogateescape")) &&
               append_new(starts, PyLong_FromLong(record.unit.starts_word)) &&
               append_new(counts, PyLong_FromUnsignedLongLong(record.count));
        records_skip(&records, record);
    }
    PyObject *columns = done ? PyTuple_Pack(3, texts, starts, counts) : NULL;
    Py_XDECREF(texts);
    Py_XDECREF(starts);
    Py_XDECREF(counts);
    return columns;
}
