import sys

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            path.replace('/', '.'),
            [f'{path}.c'],
            extra_compile_args=[] if sys.platform == 'win32' else ['-O3'],
            py_limited_api=True,
            optional=True,  # Without a compiler, Pillow, NumPy and msgspec do the same work.
        )
        for path in ('mmlabelcheck/formats/masks/_pixels', 'mmlabelcheck/formats/coco/_rows')
    ]
)
