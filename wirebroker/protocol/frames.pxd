# The C types of frames.py.
import cython
from libc.stdint cimport int64_t

from wirebroker.protocol.wire_types cimport Reader, Schema, Writer

cdef object _EMPTY, _pack_response_start
cdef int _RESPONSE_START_BYTES


@cython.final
cdef class ServerCodec:
    cdef readonly object correlation_id
    cdef int64_t _header_end
    cdef tuple _expected
    cdef object _unpack_header
    cdef bint _is_flexible, _has_response_tags
    cdef Schema _request, _response

    cpdef bint accept(self, frame) except -1
    cpdef decode(self, frame, int64_t max_elements)
    cpdef list encode(self, response)


@cython.locals(chunks=list)
cdef list _frame_response(bytearray out, list regions, correlation_id)

@cython.locals(reader=Reader)
cdef int64_t _skip_tags(frame, int64_t position) except -1


@cython.final
cdef class FrameBuffer:
    cdef public int64_t max_frame_bytes
    cdef public str limit_name
    cdef readonly int64_t size
    cdef object _head
    cdef bytearray _pending

    cpdef feed(self, data)

    @cython.locals(length=int64_t)
    cpdef int64_t missing_bytes(self) except? -1

    @cython.locals(missing=int64_t, end=int64_t)
    cpdef next_frame(self)
