# The C types of validation.py. Numbers stay Python's, since a header's can overflow when added.

cdef _complete_batch_size(data)
cdef _check_header(batch, policy)
cdef _check_size(header, policy)
cdef bint _timestamps_in_range(earliest, latest, policy, now_ms) except -1
