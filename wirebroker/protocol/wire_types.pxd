# The C types of wire_types.py.
import cython
from libc.stdint cimport int64_t

cdef object _new
cdef class Member


@cython.final
cdef class Reader:
    cdef object data
    cdef readonly int64_t position
    cdef int64_t _max_elements, _elements_left

    @cython.locals(value=int64_t, shift=cython.int, byte=int64_t)
    cdef int64_t varint(self) except -1

    cdef take(self, int64_t size, str name)

    @cython.locals(bytes_left=int64_t)
    cdef count_elements(self, int64_t count)

    @cython.locals(count=int64_t, position=int64_t, member=Member)
    cpdef tagged_fields(self, target, dict known)


@cython.final
cdef class Writer:
    cdef readonly bytearray out
    cdef readonly list regions

    cdef varint(self, int64_t value)


cdef class Type:
    cdef read(self, Reader reader)
    cpdef write(self, Writer writer, value)


cdef class FixedWidth(Type):
    cdef int64_t size
    cdef object pack, unpack_from

    cdef tuple read_all(self, Reader reader)
    cdef read(self, Reader reader)
    cpdef write(self, Writer writer, value)


cdef class Sized(Type):
    cdef str name
    cdef bint _is_nullable
    cdef FixedWidth _length

    @cython.locals(size=int64_t)
    cdef int64_t read_length(self, Reader reader) except? -2

    @cython.locals(size=int64_t)
    cpdef write_length(self, Writer writer, value)


cdef class String(Sized):
    cdef read(self, Reader reader)
    cpdef write(self, Writer writer, value)


cdef class Records(Sized):
    cdef read(self, Reader reader)
    cpdef write(self, Writer writer, value)


cdef class Bytes(Records):
    cdef read(self, Reader reader)


cdef class Array(Sized):
    cdef readonly Type element

    cdef read(self, Reader reader)
    cpdef write(self, Writer writer, value)


cdef class Nullable(Type):
    cdef Type _inner

    cdef read(self, Reader reader)
    cpdef write(self, Writer writer, value)


cdef class Member:
    cdef readonly str name
    cdef Type kind
    cdef readonly Array array
    cdef object default

    cdef bint is_set(self, source) except -1
    cdef read(self, Reader reader, target)
    cpdef write(self, Writer writer, source)


cdef class FixedWidthMembers(Member):
    cdef tuple _names
    cdef FixedWidth _layout

    @cython.locals(values=tuple, index=cython.Py_ssize_t)
    cdef read(self, Reader reader, target)
    cpdef write(self, Writer writer, source)


cdef class Schema(Type):
    cdef object _cls
    cdef list _members, _defaults
    cdef dict _tagged

    cpdef decode(self, data, int64_t position, int64_t max_elements)

    @cython.locals(writer=Writer)
    cpdef list encode_into(self, bytearray out, message)

    @cython.locals(member=Member)
    cdef read(self, Reader reader)

    @cython.locals(member=Member)
    cpdef write(self, Writer writer, value)

    @cython.locals(member=Member, field=Writer, count_at=cython.Py_ssize_t)
    cdef _write_tagged(self, Writer writer, value)

    @cython.locals(member=Member, longest=cython.Py_ssize_t)
    cpdef Py_ssize_t longest_array(self, message) except -1
