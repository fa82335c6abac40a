/* The memory that IDs are handed to Python in. */
#include "binding.h"

/* An array of this size begins on a huge page, since faulting in small ones would add a tenth to
 * the time of encoding. It is also made too large for glibc to reuse small pages for it. */
#define LARGE ((size_t)12 << 20)
#define NEVER_REUSED ((size_t)32 << 20)

IdArray new_id_array(size_t count) {
    if (count > (PY_SSIZE_T_MAX - HUGE_PAGE) / sizeof(uint32_t))
        return (IdArray){PyErr_NoMemory(), NULL};
    size_t size = count * sizeof(uint32_t);
    bool is_large = size >= LARGE;
    if (is_large) size = HUGE_PAGE + (size > NEVER_REUSED ? size : NEVER_REUSED);
    PyObject *owner = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (!owner) return (IdArray){NULL, NULL};
    char *start = PyByteArray_AS_STRING(owner);
    prefer_huge_pages(start, size);
    return (IdArray){owner, (uint32_t *)(start + (is_large ? -(uintptr_t)start % HUGE_PAGE : 0))};
}

PyObject *finish_id_array(IdArray array, size_t count) {
    Py_ssize_t start = (char *)array.ids - PyByteArray_AS_STRING(array.owner);
    Py_ssize_t end = start + (Py_ssize_t)(count * sizeof(uint32_t));
    PyObject *whole =
        PyByteArray_Resize(array.owner, end) < 0 ? NULL : PyMemoryView_FromObject(array.owner);
    PyObject *bytes = whole ? PySequence_GetSlice(whole, start, end) : NULL;
    PyObject *view = bytes ? PyObject_CallMethod(bytes, "cast", "s", "I") : NULL;
    Py_XDECREF(bytes);
    Py_XDECREF(whole);
    Py_DECREF(array.owner);
    return view;
}
