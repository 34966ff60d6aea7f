# Lets Ctrl-C stop a kernel that has released the GIL.

from cpython.exc cimport PyErr_CheckSignals


# A separate function: one with Python variables takes the GIL on every call.
cdef inline int raise_if_interrupted() except -1 with gil:
    from satrnn._util.threads import give_up_if_dismissed

    PyErr_CheckSignals()
    give_up_if_dismissed()
    return 0


cdef inline int check_interrupt(double* work_since_check, double multiply_adds) except -1 nogil:
    work_since_check[0] += multiply_adds
    if work_since_check[0] > 2e9:  # some hundredths of a second
        work_since_check[0] = 0
        raise_if_interrupted()
    return 0
