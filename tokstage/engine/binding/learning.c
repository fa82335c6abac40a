/* The learner's passes over a text. Any number of threads may run them at once. */
#include "binding.h"

#include "../c/sequences.h"
#include "../c/shape.h"
#include "../c/weigh.h"

static bool is_sound_pool(Pool pool) {
    for (size_t i = 0; i < pool.count; i++) {
        uint32_t length = pool.lengths[i], shorter = pool.shorter[i];
        if (!length || length > LONGEST_STRING || shorter >= pool.count) return false;
        if (length == 1 ? !pool.chosen[i] : pool.lengths[shorter] >= length) return false;
    }
    return true;
}

static bool are_sound_passages(Passages passages, size_t size) {
    uint32_t start = 0;
    for (size_t i = 0; i < passages.count; start = passages.ends[i++])
        if (passages.ends[i] < start) return false;
    return start <= size;
}

enum { LENGTHS, SHORTER, CHOSEN, LONGEST, ENDS, WEIGHTS, COLUMNS };

static PyObject *weigh_columns(const Py_buffer views[COLUMNS]) {
    Pool pool = {views[LENGTHS].buf, views[SHORTER].buf, views[CHOSEN].buf,
                 count_of(&views[LENGTHS])};
    Passages passages = {views[LONGEST].buf, views[ENDS].buf, views[WEIGHTS].buf,
                         count_of(&views[ENDS])};
    PyObject *weights = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(pool.count * sizeof(Weight)));
    if (!weights) return NULL;
    PyThreadState *state = release_gil_for(count_of(&views[LONGEST]));
    bool is_sound = count_of(&views[SHORTER]) == pool.count &&
                    count_of(&views[CHOSEN]) == pool.count &&
                    count_of(&views[WEIGHTS]) == passages.count && is_sound_pool(pool) &&
                    are_sound_passages(passages, count_of(&views[LONGEST]));
    Outcome outcome =
        is_sound ? weigh(pool, passages, (Weight *)PyBytes_AS_STRING(weights)) : BAD_STRINGS;
    retake_gil(state);
    if (outcome == BUILT) return weights;
    Py_DECREF(weights);
    return outcome == NO_MEMORY ? PyErr_NoMemory()
                                : PyErr_Format(PyExc_ValueError, "bad pool or passages");
}

PyObject *weigh_candidates(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *columns[COLUMNS];
    Py_buffer views[COLUMNS];
    if (!PyArg_ParseTuple(args, "(OOO)(OOO)", &columns[LENGTHS], &columns[SHORTER],
                          &columns[CHOSEN], &columns[LONGEST], &columns[ENDS], &columns[WEIGHTS]))
        return NULL;
    if (!read_columns(columns, views, COLUMNS)) return NULL;
    PyObject *weights = weigh_columns(views);
    release_columns(views, COLUMNS);
    return weights;
}

static bool is_sound_search(Search search) {
    return are_below(search.ids, search.count, ID_LIMIT) &&
           (!search.count || search.ids[search.count - 1] == BARRIER) && search.longest &&
           search.longest <= LONGEST_SEQUENCE && search.floor && search.stretch;
}

static PyObject *sequences_in(Search search) {
    Buffer found = {0};
    PyThreadState *state = release_gil_for(search.count);
    bool is_sound = is_sound_search(search), done = is_sound && find_sequences(search, &found);
    retake_gil(state);
    PyObject *rows = done ? PyBytes_FromStringAndSize((char *)found.data, (Py_ssize_t)found.size)
                     : is_sound ? PyErr_NoMemory()
                                : PyErr_Format(PyExc_ValueError, "bad search");
    buffer_free(&found);
    return rows;
}

PyObject *frequent_sequences(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *columns[2], *rows;
    Py_buffer views[2];
    Search search = {0};
    if (!PyArg_ParseTuple(args, "(OOIII)II", &columns[0], &columns[1], &search.longest,
                          &search.floor, &search.stretch, &search.share, &search.shares))
        return NULL;
    size_t given = columns[1] == Py_None ? 1 : 2;
    if (!read_columns(columns, views, given)) return NULL;
    if (count_of(&views[0]) >= UINT32_MAX || views[given - 1].len != views[0].len) {
        rows = PyErr_Format(PyExc_ValueError, "too many IDs, or not one weight for each");
    } else {
        search.ids = views[0].buf, search.count = (uint32_t)count_of(&views[0]);
        search.weights = given == 2 ? views[1].buf : NULL;
        rows = sequences_in(search);
    }
    release_columns(views, given);
    return rows;
}

static PyObject *strings_with(Shape shape, const Py_buffer *text, const Py_buffer spans[2]) {
    const uint8_t *data = text->buf;
    const uint32_t *starts = spans[0].buf, *stops = spans[1].buf;
    size_t count = smaller(count_of(&spans[0]), count_of(&spans[1])), size = (size_t)text->len;
    PyObject *strings = PyList_New(0);
    for (size_t i = 0; strings && i < count; i++) {
        PREFETCH(data + smaller(starts[smaller(i + AHEAD, count - 1)], size));
        size_t stop = smaller(stops[i], size), start = smaller(starts[i], stop);
        if (!has_shape(shape, data + start, stop - start)) continue;
        PyObject *string =
            PyBytes_FromStringAndSize((const char *)data + start, (Py_ssize_t)(stop - start));
        if (!append_new(strings, string)) Py_CLEAR(strings);
    }
    return strings;
}

PyObject *shaped_strings(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *forbidden, *columns[2], *strings = NULL;
    Py_buffer text, spans[2];
    Shape shape;
    int keeps_borders, is_one_word;
    if (!PyArg_ParseTuple(args, "(UIIpp)(y*OO)", &forbidden, &shape.most_bytes, &shape.most_words,
                          &keeps_borders, &is_one_word, &text, &columns[0], &columns[1]))
        return NULL;
    uint8_t *bits = PyMem_Calloc(CODE_POINTS / 8, 1);
    if (!bits) PyErr_NoMemory();
    else if (read_columns(columns, spans, 2)) {
        for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(forbidden); i++) {
            Py_UCS4 point = PyUnicode_READ_CHAR(forbidden, i);
            bits[point / 8] |= (uint8_t)(1 << point % 8);
        }
        shape.forbidden = bits;
        shape.keeps_borders = keeps_borders, shape.is_one_word = is_one_word;
        strings = strings_with(shape, &text, spans);
        release_columns(spans, 2);
    }
    PyMem_Free(bits);
    PyBuffer_Release(&text);
    return strings;
}

PyObject *tally_ids(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *column;
    Py_buffer view;
    uint32_t size;
    if (!PyArg_ParseTuple(args, "OI", &column, &size) || !read_ids(column, &view)) return NULL;
    IdArray counts = new_id_array((size_t)size + 1);
    if (counts.owner) {
        const uint32_t *ids = view.buf;
        PyThreadState *state = release_gil_for(count_of(&view));
        memset(counts.ids, 0, ((size_t)size + 1) * sizeof *counts.ids);
        for (size_t i = 0; i < count_of(&view); i++) counts.ids[smaller(ids[i], size)]++;
        retake_gil(state);
    }
    PyBuffer_Release(&view);
    return counts.owner ? finish_id_array(counts, size) : NULL;
}
