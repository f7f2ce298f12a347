/* Read the usual annotations of a COCO file into an array, with no Python object for each number.

   A plain row is valid JSON. Any other row is only skipped, and msgspec judges it later. Python
   ends all bytes with a NUL, at which every loop here stops. */
#define Py_LIMITED_API 0x03080000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_DIGITS 18  /* They fit into an int64_t. */
#define SAFE_DIGITS 7   /* before the point of a coordinate; see FATAL_REACH in core/outlines.py */
#define MOST_LEVELS 8   /* of lists and objects in a value that we do not use */
#define SHORTEST_ROW 32 /* bytes, on average. Shorter rows are no annotations. */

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

static inline Text skip_digits(Text at) {
    while (is_digit(*at)) at++;
    return at;
}

/* A separator has to follow, so an exponent is refused by the caller. */
static inline Text read_decimal(Text at, int most_whole_digits) {
    Text first = at + (*at == '-');
    at = *first == '0' ? first + 1 : skip_digits(first);
    if (at == first || at - first > most_whole_digits) return NULL;
    if (*at != '.') return at;
    return is_digit(at[1]) ? skip_digits(at + 2) : NULL;
}

static Text read_whole(Text at, int64_t *value) {
    Text end = read_decimal(at, MOST_DIGITS), digit = at + (*at == '-');
    if (!end) return NULL;
    for (*value = 0; digit < end && *digit != '.'; digit++) *value = *value * 10 + (*digit - '0');
    if (*at == '-') *value = -*value;
    return digit;
}

/* It gives the double that Python gives. */
static Text read_number(Text at, double *value) {
    static const double TENS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8, 1e9,
                                  1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
    int64_t digits;
    int places = 0;
    Text end = read_whole(at, &digits);
    if (!end) return NULL;
    digits = llabs(digits);
    if (*end == '.') {
        for (end++; is_digit(*end); end++) {
            if (++places > MOST_DIGITS || digits >= INT64_MAX / 10) return NULL;
            digits = digits * 10 + (*end - '0');
        }
    }
    if (digits < (int64_t)1 << 53) { /* Both are exact, so the quotient is rounded only once. */
        *value = (double)digits / TENS[places];
    } else {
        char text[40]; /* It has no point, whose sign would depend on the locale. */
        snprintf(text, sizeof text, "%llde-%d", (long long)digits, places);
        *value = strtod(text, NULL);
    }
    if (*at == '-' && (digits || places)) *value = -*value;
    return end;
}

/* A plain string has no escape. */
static Text read_string(Text at) {
    if (*at != '"') return NULL;
    for (at++; *at != '"'; at++) {
        if ((unsigned char)*at < ' ' || *at == '\\') return NULL;
    }
    return at + 1;
}

/* It takes the end of a key, and gives the start of its value. */
static Text read_colon(Text at) {
    return at && *(at = skip_spaces(at)) == ':' ? skip_spaces(at + 1) : NULL;
}

/* Runs the next statement at the start of each item of a list or an object that has some. The
   statement has to leave `at` at the end of its item. Afterwards `at` is NULL or behind the last. */
#define FOR_EACH_ITEM(at) \
    for (int more = 1; more && (at = skip_spaces(at + 1)); more = at && *(at = skip_spaces(at)) == ',')

static inline Text read_end(Text at, char bracket) { return at && *at == bracket ? at + 1 : NULL; }

static Text read_unused(Text at, int levels) {
    if (*at == '"') return read_string(at);
    if (!strncmp(at, "null", 4) || !strncmp(at, "true", 4)) return at + 4;
    if (!strncmp(at, "false", 5)) return at + 5;
    if (*at != '[' && *at != '{') return read_decimal(at, MOST_DIGITS);
    char bracket = *at == '[' ? ']' : '}';
    if (!levels || *skip_spaces(at + 1) == bracket) return read_end(skip_spaces(at + 1), bracket);
    FOR_EACH_ITEM(at) {
        if (bracket == '}') at = read_colon(read_string(at));
        if (at) at = read_unused(at, levels - 1);
    }
    return read_end(at, bracket);
}

static Text read_box(Text at, double *box) {
    int count = 0;
    if (*at != '[') return NULL;
    FOR_EACH_ITEM(at) at = count < 4 ? read_number(at, box + count++) : NULL;
    return count == 4 ? read_end(at, ']') : NULL;
}

/* A plain polygon has three points or more, and none of them is far away. */
static Text read_polygon(Text at) {
    size_t count = 0;
    if (*at != '[') return NULL;
    FOR_EACH_ITEM(at) count++, at = read_decimal(at, SAFE_DIGITS);
    return count >= 6 && count % 2 == 0 ? read_end(at, ']') : NULL;
}

static Text read_outline(Text at, uint8_t *has_polygons) {
    *has_polygons = *at == '[' && *skip_spaces(at + 1) != ']';
    if (!*has_polygons) return *at == '[' || *at == 'n' ? read_unused(at, 0) : NULL;
    FOR_EACH_ITEM(at) at = read_polygon(at);
    return read_end(at, ']');
}

#define KEY_IS(name) (end - key == sizeof name + 1 && !memcmp(key + 1, name, sizeof name - 1))

static Text read_row(Text at, Row *row) {
    int64_t crowd = 0, ignore = 0;
    int seen = 0; /* one bit for each of the six keys that a row needs */
    if (*at != '{') return NULL;
    FOR_EACH_ITEM(at) {
        Text key = at, end = read_string(key);
        if (!(at = read_colon(end)) || KEY_IS("segments_info")) return NULL;
        if (KEY_IS("id")) seen |= 1, at = read_whole(at, &row->id);
        else if (KEY_IS("image_id")) seen |= 2, at = read_whole(at, &row->image_id);
        else if (KEY_IS("category_id")) seen |= 4, at = read_whole(at, &row->category_id);
        else if (KEY_IS("bbox")) seen |= 8, at = read_box(at, row->bbox);
        else if (KEY_IS("area")) seen |= 16, at = read_number(at, &row->area);
        else if (KEY_IS("iscrowd")) seen |= 32, at = read_whole(at, &crowd);
        else if (KEY_IS("ignore")) at = read_whole(at, &ignore);
        else if (KEY_IS("segmentation")) at = read_outline(at, &row->has_polygons);
        else at = read_unused(at, MOST_LEVELS);
    }
    row->is_crowd = crowd != 0;
    return seen == 63 && !ignore ? read_end(at, '}') : NULL;
}

/* It gives the end of an object, valid or not. */
static Text skip_row(Text at) {
    if (*at != '{') return NULL;
    for (size_t depth = 0, is_in_a_string = 0; *at; at++) {
        if (*at == '"') is_in_a_string = !is_in_a_string;
        else if (is_in_a_string) at += *at == '\\' && at[1];
        else if (*at == '{') depth++;
        else if (*at == '}' && !--depth) return at + 1;
    }
    return NULL;
}

/* It takes the bracket or the comma before the first row, and gives the place behind the last. */
static Text read_rows(Text block, Row *rows, size_t room, size_t *count) {
    Text at = block;
    FOR_EACH_ITEM(at) {
        if (*count == room) return NULL;
        Row *row = rows + (*count)++;
        *row = (Row){.start = at - block};
        Text end = read_row(at, row);
        row->is_plain = end != NULL;
        at = end ? end : skip_row(at);
    }
    return at;
}

static PyObject *scan_rows(PyObject *module, PyObject *text) {
    char *block;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(text, &block, &size)) return NULL;
    if (!size) Py_RETURN_NONE;
    size_t room = (size_t)size / SHORTEST_ROW + 1, count = 0;
    Row *rows = calloc(room, sizeof(Row));
    if (!rows) return PyErr_NoMemory();
    Text end;
    Py_BEGIN_ALLOW_THREADS
    end = read_rows(block, rows, room, &count);
    Py_END_ALLOW_THREADS
    Py_ssize_t used = (Py_ssize_t)(count * sizeof(Row));
    PyObject *result = end ? Py_BuildValue("y#n", (char *)rows, used, (Py_ssize_t)(end - block))
                           : Py_BuildValue("");
    free(rows);
    return result;
}

static PyMethodDef methods[] = {
    {"scan_rows", scan_rows, METH_O,
     "The rows at the start of a block and the place where they end, or None if one is cut off."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_rows", NULL, 0, methods};

PyMODINIT_FUNC PyInit__rows(void) { return PyModule_Create(&definition); }
