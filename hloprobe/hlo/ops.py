"""What opcodes have in common. An opcode in none of these sets is treated as ordinary work."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# In this order, a `while` calls (condition, body).
CALLING_ATTRIBUTES = (
    "calls",
    "to_apply",
    "condition",
    "body",
    "true_computation",
    "false_computation",
    "branch_computations",
    "called_computations",
    "select",
    "scatter",
)

# Stands for the body of a computation that a fragment lacks.
MISSING = "missing"

TRANSCENDENTAL = _words(
    "sine cosine tan tanh exponential exponential-minus-one log log-plus-one logistic power erf"
    " atan2 cbrt acos acosh asin asinh atanh cosh sinh"
)
DIVIDING = _words("divide remainder sqrt rsqrt")
SHAPE_PRESERVING = (
    TRANSCENDENTAL
    | DIVIDING
    | _words(
        "add subtract multiply negate abs sign maximum minimum clamp select and or xor not floor ceil"
        " round-nearest-afz round-nearest-even shift-left shift-right-logical shift-right-arithmetic"
        " popcnt count-leading-zeros reduce-precision"
    )
)
ELEMENTWISE = SHAPE_PRESERVING | _words("compare convert bitcast-convert is-finite real imag complex map")

# Bookkeeping that launches nothing.
FREE = _words(
    "parameter constant tuple get-tuple-element bitcast after-all add-dependency opt-barrier domain"
    " partition-id replica-id"
)
CONTROL_FLOW = _words("while call conditional async-start")
# The same values in another arrangement. Passes add and drop these freely.
REARRANGING = _words("broadcast reshape transpose copy bitcast copy-start copy-done")
# Ops that compute no new value.
MOVING = REARRANGING | _words("slice dynamic-slice dynamic-update-slice concatenate pad reverse gather iota")
COLLECTIVES = frozenset(
    name + half
    for name in _words(
        "all-reduce all-gather reduce-scatter all-to-all ragged-all-to-all collective-permute collective-broadcast"
    )
    for half in ("", "-start", "-done")
)
KNOWN = (ELEMENTWISE | FREE | CONTROL_FLOW | MOVING | COLLECTIVES) | _words(
    "async-done async-update batch-norm-grad batch-norm-inference batch-norm-training cholesky convolution custom-call"
    " dot dynamic-reshape fft fusion get-dimension-size infeed mulhi outfeed ragged-dot recv recv-done reduce"
    " reduce-window rng rng-bit-generator rng-get-and-update-state scaled-dot scan scatter select-and-scatter send"
    " send-done set-dimension-size sort stochastic-convert topk triangular-solve"
)
