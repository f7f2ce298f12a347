#!/bin/sh
# Fuzz the C extensions under AddressSanitizer and UBSan, then the text parsers and config values. Needs gcc.
set -eu
python=${PYTHON:-python3}
build=$(mktemp -d)
trap 'rm -r "$build"' EXIT
include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
for variant in -UPORTABLE -DONLY_SSE2 -DPORTABLE; do # with each set of vector instructions
    gcc -shared -fPIC -g -O2 -fsanitize=address,undefined -fno-sanitize-recover=all "$variant" \
        -I"$include" mmlabelcheck/formats/masks/_pixels.c -o "$build/_pixels.so"
    gcc -shared -fPIC -g -O2 -fsanitize=address,undefined -fno-sanitize-recover=all \
        -I"$include" mmlabelcheck/formats/coco/_rows.c -o "$build/_rows.so"
    PYTHONPATH="$build:tests" PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
        LD_PRELOAD=$(gcc -print-file-name=libasan.so) "$python" tools/fuzz_extension.py
done
FUZZ_ROUNDS=1500 "$python" -m pytest -q -n "${JOBS:-2}" -k mangled
