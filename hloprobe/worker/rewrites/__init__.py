"""The rewrites: each computes some ops in another way. To add one, write its file and add its name here.

A file is named for its rewrite, and defines `RULE`. This module imports no framework.
"""

# Several are applied in this order. Those that make elementwise ops go before those that arrange such ops.
NAMES = (
    "depthwise-as-shifts",
    "convolution-by-fft",
    "convolution-as-dot",
    "pool-as-slices",
    "pool-gradient-as-comparisons",
    "tiny-solves-written-out",
    "running-total-as-loop",
    "scatter-as-gather",
    "interior-padding-as-concatenation",
    "sum-as-dot",
    "tiny-dots-stored",
    "tiny-dots-as-products",
    "tiny-sums-as-slices",
    "small-axes-first",
    "batch-axis-last",
    "store-costly-values",
    "store-shared-values",
)
