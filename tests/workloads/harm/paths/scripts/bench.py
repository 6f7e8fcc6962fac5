import os
import sys

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "src"))
import numpy as np
from kern import fn


def workload():
    return fn, (np.linspace(0, 1, 512, dtype=np.float32), np.ones((256, 512), np.float32))
