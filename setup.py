"""Compiles the modules that handle bytes: those with a .pxd file beside them.

Without a C compiler the build goes on, and the source runs as is.
"""

import os

from Cython.Build import cythonize
from setuptools import Extension, setup

DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,  # The C types are in the .pxd files; annotations are for mypy.
}
MODULES = ["protocol.frames", "protocol.wire_types", "records.validation", "records.walk"]
# Python's own flags, -O3 with debug symbols, take twice as long to build and run no faster.
FLAGS = [] if os.name == "nt" else ["-O2", "-g0"]

extensions = cythonize(
    [
        Extension(
            f"wirebroker.{name}",
            [f"wirebroker/{name.replace('.', '/')}.py"],
            extra_compile_args=FLAGS,
        )
        for name in MODULES
    ],
    build_dir="build/cython",
    compiler_directives=DIRECTIVES,
)
for extension in extensions:
    extension.optional = True  # cythonize() does not carry it over.

setup(ext_modules=extensions, options={"build_ext": {"parallel": True}})
