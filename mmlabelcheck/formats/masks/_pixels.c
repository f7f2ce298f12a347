/* The loops that touch every pixel: decoding a PNG, counting its values, and a range check. */
#define Py_LIMITED_API 0x03080000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if (defined(__SSE2__) || defined(_M_X64)) && !defined(PORTABLE)
#include <emmintrin.h>
#define HAS_SSE2
#if defined(__GNUC__) && defined(__linux__) && !defined(ONLY_SSE2)
#include <immintrin.h>
#define MAY_HAVE_AVX2
#endif
#endif

#define BLOCK 64

enum { FILTER_NONE, FILTER_SUB, FILTER_UP, FILTER_AVERAGE, FILTER_PAETH };

/* The bytes from `start` on in which two rows differ, with one bit for each. */
typedef struct {
    size_t start;
    uint64_t bits;
} Block;

/* A row of a mask mostly repeats the one above it. So only the pixels that change are visited.
   Each counts at once for all rows that are left, and a later change takes that back. */
typedef struct {
    size_t width;
    uint8_t *row;     /* the pixels of the last row */
    uint8_t *scratch; /* as long, with room for one more block */
    uint8_t *zeros;   /* as long */
    Block *blocks;
    int64_t rows_left;
    int64_t gained[256], lost[256];
} Decoder;

static inline uint64_t word(const uint8_t *at) {
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline size_t lowest_bit(uint64_t bits) {
#ifdef __GNUC__
    return (size_t)__builtin_ctzll(bits);
#else
    size_t place = 0;
    for (; !(bits & 1); bits >>= 1) place++;
    return place;
#endif
}

/* One bit for each of the next bytes, up to a block of them, in which the two differ. */
static inline uint64_t differences(const uint8_t *one, const uint8_t *other, size_t left) {
    uint64_t bits = 0;
    size_t x = 0;
    if (left >= BLOCK) {
#ifdef HAS_SSE2
        for (; x < BLOCK; x += 16) {
            __m128i a = _mm_loadu_si128((const __m128i *)(one + x));
            __m128i b = _mm_loadu_si128((const __m128i *)(other + x));
            bits |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(a, b)) << x;
        }
        return ~bits;
#else
        for (; x < BLOCK; x += 8) {
            if (word(one + x) == word(other + x)) continue;
            for (size_t at = x; at < x + 8; at++) bits |= (uint64_t)(one[at] != other[at]) << at;
        }
        return bits;
#endif
    }
    for (; x < left; x++) bits |= (uint64_t)(one[x] != other[x]) << x;
    return bits;
}

#ifdef MAY_HAVE_AVX2
__attribute__((target("avx2"))) static Block *
whole_blocks_by_avx2(Block *next, const uint8_t *one, const uint8_t *other, size_t width) {
    for (size_t start = 0; start + BLOCK <= width; start += BLOCK) {
        const __m256i *a = (const __m256i *)(one + start), *b = (const __m256i *)(other + start);
        __m256i low = _mm256_cmpeq_epi8(_mm256_loadu_si256(a), _mm256_loadu_si256(b));
        __m256i high = _mm256_cmpeq_epi8(_mm256_loadu_si256(a + 1), _mm256_loadu_si256(b + 1));
        uint64_t equal = (uint32_t)_mm256_movemask_epi8(low);
        equal |= (uint64_t)_mm256_movemask_epi8(high) << 32;
        *next = (Block){start, ~equal};
        next += ~equal != 0;
    }
    return next;
}
#endif

/* Lists the blocks that differ, and gives the end of the list. It has no jump that depends on the
   pixels, because the CPU could not predict one. */
static Block *differing(Decoder *decoder, const uint8_t *one, const uint8_t *other) {
    Block *next = decoder->blocks;
    size_t start = 0, width = decoder->width;
#ifdef MAY_HAVE_AVX2
    if (__builtin_cpu_supports("avx2")) {
        next = whole_blocks_by_avx2(next, one, other, width);
        start = width - width % BLOCK;
    }
#endif
    for (; start < width; start += BLOCK) {
        uint64_t bits = differences(one + start, other + start, width - start);
        *next = (Block){start, bits};
        next += bits != 0;
    }
    return next;
}

static inline void change(Decoder *decoder, uint8_t *pixel, uint8_t value, int64_t rows) {
    decoder->lost[*pixel] += rows;
    decoder->gained[value] += rows;
    *pixel = value;
}

static void take_row(Decoder *decoder, const uint8_t *in) {
    uint8_t *row = decoder->row;
    int64_t rows = decoder->rows_left;
    const Block *end = differing(decoder, in, row);
    for (const Block *at = decoder->blocks; at < end; at++) {
        size_t start = at->start;
        for (uint64_t bits = at->bits; bits; bits &= bits - 1) {
            size_t x = start + lowest_bit(bits);
            change(decoder, row + x, in[x], rows);
        }
    }
}

static void undo_up(Decoder *decoder, const uint8_t *in) {
    uint8_t *row = decoder->row;
    int64_t rows = decoder->rows_left;
    const Block *end = differing(decoder, in, decoder->zeros);
    for (const Block *at = decoder->blocks; at < end; at++) {
        size_t start = at->start;
        for (uint64_t bits = at->bits; bits; bits &= bits - 1) {
            size_t x = start + lowest_bit(bits);
            change(decoder, row + x, (uint8_t)(row[x] + in[x]), rows);
        }
    }
}

static void undo_sub(Decoder *decoder, const uint8_t *in) {
    uint8_t left = 0, *out = decoder->scratch;
    size_t width = decoder->width;
    for (size_t start = 0; start < width; start += BLOCK) {
        uint64_t bits = differences(in + start, decoder->zeros, width - start);
        /* Each run is written a whole block long, and the next one covers what was too much. */
        memset(out + start, left, BLOCK);
        for (; bits; bits &= bits - 1) {
            size_t x = start + lowest_bit(bits);
            memset(out + x, left += in[x], BLOCK);
        }
    }
    take_row(decoder, out);
}

static void undo_average(Decoder *decoder, const uint8_t *in) {
    uint8_t left = 0, *row = decoder->row;
    for (size_t x = 0; x < decoder->width; x++) {
        left = (uint8_t)(in[x] + (left + row[x]) / 2);
        change(decoder, row + x, left, decoder->rows_left);
    }
}

static inline int paeth(int left, int above, int corner) {
    /* The standard's three distances reduce to two comparisons, which compile without jumps. */
    int low = left < above ? left : above, high = left < above ? above : left;
    int threshold = 3 * corner - left - above;
    int inner = high <= threshold ? low : corner;
    return threshold <= low ? high : inner;
}

/* After a pixel that has not changed, the prediction is the pixel above. So a change can only
   start at a residual that is not zero, and it goes on until a pixel stays as it was. */
static void undo_paeth(Decoder *decoder, const uint8_t *in) {
    uint8_t *row = decoder->row;
    size_t width = decoder->width, done = 0;
    int64_t rows = decoder->rows_left;
    const Block *end = differing(decoder, in, decoder->zeros);
    for (const Block *at = decoder->blocks; at < end; at++) {
        size_t start = at->start;
        for (uint64_t bits = at->bits; bits; bits &= bits - 1) {
            size_t x = start + lowest_bit(bits);
            if (x < done) continue;
            uint8_t corner = row[x], left = (uint8_t)(corner + in[x]);
            while (left != corner) {
                change(decoder, row + x, left, rows);
                if (++x == width) return;
                uint8_t above = row[x];
                if (in[x] || above != corner) left = (uint8_t)(in[x] + paeth(left, above, corner));
                corner = above;
            }
            done = x + 1;
        }
    }
}

static int undo_filter(Decoder *decoder, const uint8_t *line) {
    switch (line[0]) {
    case FILTER_NONE: take_row(decoder, line + 1); return 1;
    case FILTER_SUB: undo_sub(decoder, line + 1); return 1;
    case FILTER_UP: undo_up(decoder, line + 1); return 1;
    case FILTER_AVERAGE: undo_average(decoder, line + 1); return 1;
    case FILTER_PAETH: undo_paeth(decoder, line + 1); return 1;
    }
    return 0;
}

/* It gives 0 for an unknown filter, or with an error set. `pixels` may be NULL. */
static int decode(Decoder *decoder, const uint8_t *data, size_t width, size_t height,
                  uint8_t *pixels) {
    uint8_t *memory = calloc(3, width + BLOCK);
    Block *blocks = calloc(width / BLOCK + 1, sizeof(Block));
    if (!memory || !blocks) {
        free(memory);
        free(blocks);
        return PyErr_NoMemory() != NULL;
    }
    *decoder = (Decoder){width, memory, memory + 2 * width, memory + width, blocks};
    decoder->gained[0] = (int64_t)(width * height); /* the row above the first is all zero */
    int regular = 1;
    Py_BEGIN_ALLOW_THREADS
    for (size_t y = 0; y < height && regular; y++) {
        decoder->rows_left = (int64_t)(height - y);
        regular = undo_filter(decoder, data + y * (width + 1));
        if (pixels) memcpy(pixels + y * width, memory, width);
    }
    Py_END_ALLOW_THREADS
    free(memory);
    free(blocks);
    return regular;
}

/* Takes the arguments (rows, width, height). It gives NULL, with no error set, if they disagree. */
static const uint8_t *rows_of(PyObject *args, Py_ssize_t *width, Py_ssize_t *height) {
    PyObject *rows;
    Py_ssize_t size;
    const char *data;
    if (!PyArg_ParseTuple(args, "Onn", &rows, width, height)) return NULL;
    if (PyByteArray_Check(rows)) {
        data = PyByteArray_AsString(rows);
        size = PyByteArray_Size(rows);
    } else if (!PyArg_Parse(rows, "y#", &data, &size)) { /* bytes, or a NumPy array */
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
    PyObject *result = data ? PyBytes_FromStringAndSize(NULL, width * height) : NULL;
    if (!result) return none_or_error();
    Decoder decoder;
    uint8_t *pixels = (uint8_t *)PyBytes_AsString(result);
    if (decode(&decoder, data, (size_t)width, (size_t)height, pixels)) return result;
    Py_DECREF(result);
    return none_or_error();
}

static PyObject *count_png(PyObject *module, PyObject *args) {
    Py_ssize_t width, height;
    const uint8_t *data = rows_of(args, &width, &height);
    Decoder decoder;
    if (!data || !decode(&decoder, data, (size_t)width, (size_t)height, NULL))
        return none_or_error();
    double pairs[2 * 256];
    Py_ssize_t used = 0;
    for (int value = 0; value < 256; value++) {
        int64_t count = decoder.gained[value] - decoder.lost[value];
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
     "The pixels of inflated 8-bit rows, or None if they are irregular."},
    {"all_valid", all_valid, METH_VARARGS,
     "Whether every uint8 or int64 label is a class or the ignore value."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_pixels", NULL, 0, methods};

PyMODINIT_FUNC PyInit__pixels(void) { return PyModule_Create(&definition); }
