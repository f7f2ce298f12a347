import sys

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            'mmlabelcheck.formats.masks._pixels',
            ['mmlabelcheck/formats/masks/_pixels.c'],
            extra_compile_args=[] if sys.platform == 'win32' else ['-O3'],
            py_limited_api=True,
            optional=True,  # without a compiler, Pillow and NumPy do the same work
        )
    ]
)
