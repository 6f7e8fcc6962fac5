"""shift.py's miscompile, beside a second output that passes a missing value (NaN) through."""

import numpy as np


def workload():
    def fn(v, data):
        v = v * 3
        return v.at[1:].set(v[:-1]).reshape(1, 4, 1), data * 2

    return fn, (np.arange(4, dtype=np.int32).reshape(4, 1), np.float32([1, np.nan]))
