# The C types of walk.py.
import cython
from libc.stdint cimport int64_t, uint64_t


@cython.final
cdef class RecordCursor:
    cdef const unsigned char[::1] _data
    cdef int64_t _total, _limit
    cdef readonly int64_t start, end, size, timestamp_delta, offset_delta, content_start
    cdef readonly int64_t key_start, key_size, value_start, value_size

    @cython.locals(size=int64_t, headers=int64_t)
    cpdef bint advance(self) except -1

    cpdef bint seek(self, int64_t timestamp_delta, int64_t offset_delta) except -1

    @cython.locals(start=int64_t)
    cdef int64_t _skip(self, int64_t size) except -1

    @cython.locals(
        zigzag=uint64_t,
        group=uint64_t,
        half=int64_t,
        shift=cython.int,
        byte=cython.uchar,
    )
    cdef int64_t _long_varint(self, int bits) except? -2147483647

    @cython.locals(half=int64_t)
    cdef inline int64_t _varint(self, int bits) except? -2147483647


@cython.locals(
    cursor=RecordCursor,
    count=int64_t,
    earliest=int64_t,
    latest=int64_t,
    largest=int64_t,
    all_keyed=cython.bint,
    in_order=cython.bint,
)
cpdef tuple scan_records(records)
