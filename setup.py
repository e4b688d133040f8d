"""Compiles the record walk. Without a C compiler the build goes on, and the source runs as is."""

from Cython.Build import cythonize
from setuptools import Extension, setup

DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,  # The C types are in the .pxd file; annotations are for mypy.
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
}

extensions = cythonize(
    [Extension("wirebroker.records.walk", ["wirebroker/records/walk.py"])],
    build_dir="build/cython",
    compiler_directives=DIRECTIVES,
)
for extension in extensions:
    extension.optional = True  # cythonize() does not carry it over.

setup(ext_modules=extensions)
