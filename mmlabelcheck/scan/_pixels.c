/* The loops that touch every pixel: decoding a PNG, counting its values, and a range check. */
#define Py_LIMITED_API 0x03080000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define EACH_BYTE 0x0101010101010101ULL
#define BLOCK 32

enum { FILTER_NONE, FILTER_SUB, FILTER_UP, FILTER_AVERAGE, FILTER_PAETH };

static inline uint64_t word(const uint8_t *at) {
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline int word_is(const uint8_t *at, uint8_t value) {
    return word(at) == value * EACH_BYTE;
}

static inline int block_is(const uint8_t *at, uint8_t value) {
    uint64_t all = value * EACH_BYTE;
    return !((word(at) ^ all) | (word(at + 8) ^ all) | (word(at + 16) ^ all) |
             (word(at + 24) ^ all));
}

static inline int paeth(int left, int above, int corner) {
    /* The standard's three distances reduce to two comparisons, which compile without jumps. */
    int low = left < above ? left : above, high = left < above ? above : left;
    int threshold = 3 * corner - left - above;
    int inner = high <= threshold ? low : corner;
    return threshold <= low ? high : inner;
}

static inline size_t word_end(size_t x, size_t width) { return width - x < 8 ? width : x + 8; }

static void undo_sub(const uint8_t *in, uint8_t *row, size_t width) {
    uint8_t left = 0;
    for (size_t x = 0; x < width;) {
        if (width - x >= BLOCK && block_is(in + x, 0)) {
            memset(row + x, left, BLOCK);
            x += BLOCK;
        } else {
            for (size_t end = word_end(x, width); x < end; x++) row[x] = left += in[x];
        }
    }
}

static void undo_paeth(const uint8_t *in, const uint8_t *above, uint8_t *row, size_t width) {
    uint8_t left = 0, corner = 0;
    for (size_t x = 0; x < width;) {
        /* Where left equals the corner, zero residuals repeat the row above. */
        while (left == corner && width - x >= BLOCK && block_is(in + x, 0)) {
            memcpy(row + x, above + x, BLOCK);
            x += BLOCK;
            left = corner = above[x - 1];
        }
        int zeros = width - x >= 8 && word_is(in + x, 0);
        if (zeros && left == corner) {
            memcpy(row + x, above + x, 8);
            x += 8;
            left = corner = above[x - 1];
        } else if (zeros && word_is(above + x, corner)) {
            memset(row + x, left, 8);
            x += 8;
        } else {
            for (size_t end = word_end(x, width); x < end; x++) {
                row[x] = left = (uint8_t)(in[x] + paeth(left, above[x], corner));
                corner = above[x];
            }
        }
    }
}

static int undo_filter(int filter, const uint8_t *in, const uint8_t *above, uint8_t *row,
                       size_t width) {
    uint8_t left = 0;
    switch (filter) {
    case FILTER_NONE:
        memcpy(row, in, width);
        return 1;
    case FILTER_SUB:
        undo_sub(in, row, width);
        return 1;
    case FILTER_UP:
        for (size_t x = 0; x < width; x++) row[x] = (uint8_t)(in[x] + above[x]);
        return 1;
    case FILTER_AVERAGE:
        for (size_t x = 0; x < width; x++) row[x] = left = (uint8_t)(in[x] + (left + above[x]) / 2);
        return 1;
    case FILTER_PAETH:
        undo_paeth(in, above, row, width);
        return 1;
    }
    return 0;
}

/* Four tables, so that neighbours with one value do not wait for each other's increment. */
static void count_row(const uint8_t *row, size_t width, uint64_t counts[4][256]) {
    size_t x = 0;
    while (width - x >= 8) {
        uint8_t value = row[x];
        if (word_is(row + x, value)) {
            size_t start = x;
            x += 8;
            while (width - x >= BLOCK && block_is(row + x, value)) x += BLOCK;
            while (width - x >= 8 && word_is(row + x, value)) x += 8;
            counts[0][value] += x - start;
        } else {
            for (int step = 0; step < 8; step++) counts[step % 4][row[x + step]]++;
            x += 8;
        }
    }
    for (; x < width; x++) counts[0][row[x]]++;
}

/* Takes the arguments (rows, width, height). It gives NULL, with no error set, if they disagree. */
static const uint8_t *rows_of(PyObject *args, Py_ssize_t *width, Py_ssize_t *height) {
    PyObject *rows;
    Py_ssize_t size;
    const char *data;
    if (!PyArg_ParseTuple(args, "Onn", &rows, width, height)) return NULL;
    if (PyBytes_Check(rows)) {
        data = PyBytes_AsString(rows);
        size = PyBytes_Size(rows);
    } else if (PyByteArray_Check(rows)) {
        data = PyByteArray_AsString(rows);
        size = PyByteArray_Size(rows);
    } else {
        PyErr_SetString(PyExc_TypeError, "rows must be bytes or a bytearray");
        return NULL;
    }
    if (*width < 1 || *width >= size || size % (*width + 1) || size / (*width + 1) != *height)
        return NULL;
    return (const uint8_t *)data;
}

static PyObject *none_or_error(void) {
    if (PyErr_Occurred()) return NULL;
    Py_RETURN_NONE;
}

static PyObject *png_pixels(PyObject *module, PyObject *args) {
    Py_ssize_t width, height;
    const uint8_t *data = rows_of(args, &width, &height);
    if (!data) return none_or_error();
    PyObject *result = PyBytes_FromStringAndSize(NULL, width * (height + 1));
    if (!result) return NULL;
    uint8_t *above = (uint8_t *)PyBytes_AsString(result);
    int regular = 1;
    Py_BEGIN_ALLOW_THREADS
    memset(above, 0, (size_t)width);
    for (Py_ssize_t y = 0; y < height && regular; y++, above += width) {
        const uint8_t *line = data + y * (width + 1);
        regular = undo_filter(line[0], line + 1, above, above + width, (size_t)width);
    }
    Py_END_ALLOW_THREADS
    if (regular) return result;
    Py_DECREF(result);
    Py_RETURN_NONE;
}

static PyObject *count_png(PyObject *module, PyObject *args) {
    Py_ssize_t width, height;
    const uint8_t *data = rows_of(args, &width, &height);
    if (!data) return none_or_error();
    uint8_t *scratch = calloc(2, (size_t)width);
    if (!scratch) return PyErr_NoMemory();

    uint64_t counts[4][256] = {{0}};
    int regular = 1;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t y = 0; y < height && regular; y++) {
        const uint8_t *line = data + y * (width + 1);
        uint8_t *row = scratch + y % 2 * width, *above = scratch + (y + 1) % 2 * width;
        regular = undo_filter(line[0], line + 1, above, row, (size_t)width);
        count_row(row, (size_t)width, counts);
    }
    Py_END_ALLOW_THREADS
    free(scratch);
    if (!regular) Py_RETURN_NONE;

    double pairs[2 * 256];
    Py_ssize_t used = 0;
    for (int value = 0; value < 256; value++) {
        uint64_t count = counts[0][value] + counts[1][value] + counts[2][value] + counts[3][value];
        if (count) {
            pairs[used++] = value;
            pairs[used++] = (double)count;
        }
    }
    return PyBytes_FromStringAndSize((const char *)pairs, used * (Py_ssize_t)sizeof(double));
}

static PyObject *all_valid(PyObject *module, PyObject *args) {
    const char *data;
    Py_ssize_t size, item_size;
    long long classes, ignore;
    if (!PyArg_ParseTuple(args, "y#nLL", &data, &size, &item_size, &classes, &ignore)) return NULL;
    if ((item_size != 1 && item_size != 8) || classes < 1) {
        PyErr_SetString(PyExc_ValueError, "expected uint8 or int64 labels, and at least one class");
        return NULL;
    }
    const uint8_t *bytes = (const uint8_t *)data;
    int valid = 1;
    Py_BEGIN_ALLOW_THREADS
    if (item_size == 1) {
        uint8_t skip = ignore < 0 || ignore > 255 ? 0 : (uint8_t)ignore, highest = 0;
        for (Py_ssize_t at = 0; at < size; at++) {
            uint8_t value = bytes[at] & (uint8_t) - (bytes[at] != skip);
            highest = value > highest ? value : highest;
        }
        valid = highest < classes;
    } else {
        for (Py_ssize_t at = 0; size - at >= 8; at += 8) {
            uint64_t value = word(bytes + at);
            valid &= (value < (uint64_t)classes) | (value == (uint64_t)ignore);
        }
    }
    Py_END_ALLOW_THREADS
    return PyBool_FromLong(valid);
}

static PyMethodDef methods[] = {
    {"count_png", count_png, METH_VARARGS,
     "Float64 pairs of value and count for inflated 8-bit rows, or None if they are irregular."},
    {"png_pixels", png_pixels, METH_VARARGS,
     "A row of zeros and then the pixels of inflated 8-bit rows, or None if they are irregular."},
    {"all_valid", all_valid, METH_VARARGS,
     "Whether every uint8 or int64 label is a class or the ignore value."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_pixels", NULL, 0, methods};

PyMODINIT_FUNC PyInit__pixels(void) { return PyModule_Create(&definition); }
