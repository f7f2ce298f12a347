/* Read the usual annotations of a COCO file into an array, with no Python object for each number.

   This is no validator. Its result counts only if msgspec accepts the same text as JSON. On any
   other text it only has to stay within the bytes, which Python ends with a NUL. */
#define Py_LIMITED_API 0x03080000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_DIGITS 18  /* They fit into an int64_t. */
#define SAFE_DIGITS 7   /* before the point of a coordinate; see FATAL_REACH in core/outlines.py */
#define SHORTEST_ROW 16 /* A file with more braces than this allows would need too much memory. */

/* PLAIN_ROW in plain_rows.py has the same layout. Only `start` counts in a row that is not plain. */
typedef struct {
    int64_t start, id, image_id, category_id;
    double bbox[4], area;
    uint8_t is_plain, is_crowd, has_polygons, padding[5];
} Row;

/* Each reader takes the start of a value, and gives its end, or NULL if it is not a plain one. */
typedef const char *Text;

static inline int is_digit(char c) { return (unsigned char)(c - '0') < 10; }

static inline Text skip_spaces(Text at) {
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t') at++;
    return at;
}

static Text skip_string(Text at) {
    for (at++; *at != '"'; at++) {
        if (*at == '\\') at++;
        if (!*at) return NULL;
    }
    return at + 1;
}

static Text skip_value(Text at) {
    for (size_t depth = 0; at && *at;) {
        if (*at == '"') {
            at = skip_string(at);
            continue;
        }
        int closes = *at == ']' || *at == '}';
        if (!depth && (closes || *at == ',')) return at;
        depth += (size_t)((*at == '[' || *at == '{') - closes);
        at++;
    }
    return NULL;
}

static inline Text read_digits(Text at, int64_t *value, int *count) {
    for (; is_digit(*at); at++) {
        if (++*count > MOST_DIGITS) return NULL;
        *value = *value * 10 + (*at - '0');
    }
    return at;
}

/* What follows it has to be a separator, so a fraction or an exponent is refused later. */
static Text read_whole(Text at, int64_t *value) {
    int count = 0, is_negative = *at == '-';
    *value = 0;
    at = read_digits(at + is_negative, value, &count);
    if (is_negative) *value = -*value;
    return count ? at : NULL;
}

/* It gives the double that Python's float() gives. */
static Text read_number(Text at, double *value) {
    static const double TENS[] = {1e0, 1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8, 1e9,
                                  1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
    int64_t digits = 0;
    int count = 0, is_negative = *at == '-';
    if (!(at = read_digits(at + is_negative, &digits, &count)) || !count) return NULL;
    int whole = count = digits ? count : 0;
    if (*at == '.' && !(at = read_digits(at + 1, &digits, &count))) return NULL;
    if (digits < (int64_t)1 << 53) { /* Both are exact, so the quotient is rounded only once. */
        *value = (double)digits / TENS[count - whole];
    } else {
        char text[32]; /* It has no point, whose sign would depend on the locale. */
        snprintf(text, sizeof text, "%llde-%d", (long long)digits, count - whole);
        *value = strtod(text, NULL);
    }
    if (is_negative && (digits || count > whole)) *value = -*value;
    return at;
}

static Text read_box(Text at, double *box) {
    for (int place = 0; place < 4; place++) {
        if (*at != (place ? ',' : '[')) return NULL;
        if (!(at = read_number(skip_spaces(at + 1), box + place))) return NULL;
        at = skip_spaces(at);
    }
    return *at == ']' ? at + 1 : NULL;
}

/* Whether a number with too many digits before its point starts just after this place. */
static inline uint8_t precedes_far_point(Text at) {
    uint8_t result = !is_digit(*at) & (*at != '.');
    for (int place = 1; place <= SAFE_DIGITS + 1; place++) result &= is_digit(at[place]);
    return result;
}

/* A plain polygon has three points or more, none of them far away. Most of a file is read here, so
   the loops have no jumps, and the compiler makes vector instructions of them. */
static Text read_polygon(Text at) {
    Text end = *at == '[' ? strchr(at, ']') : NULL;
    if (!end) return NULL;
    uint8_t is_odd = 0;
    size_t numbers = 1, length = (size_t)(end - at);
    for (size_t start = 1; start < length && !is_odd; start += UINT8_MAX) {
        uint8_t commas = 0;
        size_t stop = length - start < UINT8_MAX ? length : start + UINT8_MAX;
        for (size_t x = start; x < stop; x++) {
            commas += at[x] == ',';
            is_odd |= ((unsigned char)at[x] > '9') | (at[x] == '"');
        }
        numbers += commas;
    }
    for (size_t x = 0; x + SAFE_DIGITS + 1 < length; x++) is_odd |= precedes_far_point(at + x);
    return !is_odd && numbers >= 6 && numbers % 2 == 0 ? end + 1 : NULL;
}

static Text read_outline(Text at, uint8_t *has_polygons) {
    *has_polygons = 0;
    if (!strncmp(at, "null", 4)) return at + 4;
    if (*at != '[') return NULL;
    for (at = skip_spaces(at + 1); *at != ']'; *has_polygons = 1) {
        if (!(at = read_polygon(at))) return NULL;
        at = skip_spaces(at);
        if (*at == ',') at = skip_spaces(at + 1);
    }
    return at + 1;
}

/* It gives the start of the value. A key with an escape could be any key, and is refused. */
static Text read_key(Text at, size_t *length) {
    if (*at != '"') return NULL;
    Text end = at + 1;
    while (*end && *end != '"' && *end != '\\') end++;
    *length = (size_t)(end - at - 1);
    if (*end != '"') return NULL;
    end = skip_spaces(end + 1);
    return *end == ':' ? skip_spaces(end + 1) : NULL;
}

#define KEY_IS(name) (length == sizeof name - 1 && !memcmp(key + 1, name, sizeof name - 1))

static Text read_row(Text at, Row *row) {
    int64_t crowd = 0, ignore = 0;
    int seen = 0; /* one bit for each of the six keys that a row needs */
    if (*at != '{') return NULL;
    do {
        size_t length;
        Text key = skip_spaces(at + 1);
        if (!(at = read_key(key, &length))) return NULL;
        if (KEY_IS("id")) seen |= 1, at = read_whole(at, &row->id);
        else if (KEY_IS("image_id")) seen |= 2, at = read_whole(at, &row->image_id);
        else if (KEY_IS("category_id")) seen |= 4, at = read_whole(at, &row->category_id);
        else if (KEY_IS("bbox")) seen |= 8, at = read_box(at, row->bbox);
        else if (KEY_IS("area")) seen |= 16, at = read_number(at, &row->area);
        else if (KEY_IS("iscrowd")) seen |= 32, at = read_whole(at, &crowd);
        else if (KEY_IS("ignore")) at = read_whole(at, &ignore);
        else if (KEY_IS("segmentation")) at = read_outline(at, &row->has_polygons);
        else if (KEY_IS("segments_info")) at = NULL;
        else at = skip_value(at);
        if (!at) return NULL;
        at = skip_spaces(at);
    } while (*at == ',');
    row->is_crowd = crowd != 0;
    return *at == '}' && seen == 63 && !ignore ? at + 1 : NULL;
}

/* One more row follows the last, and starts just behind the list. */
static Text read_rows(Text data, Text at, Row *rows, size_t room, size_t *count) {
    if (*at != '[') return NULL;
    for (at = skip_spaces(at + 1); *count < room; at = skip_spaces(at + (*at == ','))) {
        Row *row = rows + (*count)++;
        *row = (Row){.start = at - data + (*at == ']')};
        if (*at == ']') return at + 1;
        Text end = read_row(at, row);
        row->is_plain = end != NULL;
        if (!(at = end ? skip_spaces(end) : skip_value(at))) return NULL;
    }
    return NULL;
}

/* It gives the number of rows, or 0 unless the document has exactly one list of annotations. */
static size_t read_document(Text data, Row *rows, size_t room) {
    size_t count = 0, length;
    Text at = skip_spaces(data);
    if (*at != '{') return 0;
    do {
        Text key = skip_spaces(at + 1);
        if (!(at = read_key(key, &length))) return 0;
        if (!KEY_IS("annotations")) at = skip_value(at);
        else at = count ? NULL : read_rows(data, at, rows, room, &count);
        if (!at) return 0;
        at = skip_spaces(at);
    } while (*at == ',');
    return count;
}

static PyObject *scan_rows(PyObject *module, PyObject *text) {
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(text, &data, &size)) return NULL;
    size_t room = 1, count = 0;
    for (Text at = data; (at = memchr(at, '{', (size_t)(data + size - at))); at++) room++;
    if (room > (size_t)size / SHORTEST_ROW) Py_RETURN_NONE;
    PyObject *rows = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(room * sizeof(Row)));
    if (!rows) return NULL;
    Row *first = (Row *)PyByteArray_AsString(rows);
    Py_BEGIN_ALLOW_THREADS
    count = read_document(data, first, room);
    Py_END_ALLOW_THREADS
    if (count) return Py_BuildValue("Nn", rows, (Py_ssize_t)count);
    Py_DECREF(rows);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"scan_rows", scan_rows, METH_O,
     "The rows of a COCO file's annotations and their number, or None if it is irregular."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_rows", NULL, 0, methods};

PyMODINIT_FUNC PyInit__rows(void) { return PyModule_Create(&definition); }
