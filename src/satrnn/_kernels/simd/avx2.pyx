include "leaves.pxi"
