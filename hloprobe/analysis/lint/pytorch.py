"""Remedies as they are written in PyTorch, by rule."""

_BARRIER = (
    "Wrap the finished value in torchax.interop.call_jax(jax.lax.optimization_barrier, value), or compute it once in"
    " __init__ if it depends on no input. `hloprobe fix` finds the place and measures it."
)
REMEDIES = {
    "recomputed": _BARRIER,
    "duplicated": _BARRIER,
    "large-temporary": "Work in chunks with torch.split, or find the pass behind it with `hloprobe sweep`.",
    "unbound-weight": "Do this work once, in __init__, and keep the result with register_buffer.",
    "sort-as-top-k": "Use torch.topk, with largest=False for the smallest.",
    "unrolled-loop": "Run like layers with torchax.train.ScannedModule, or work on all the steps at once.",
    "copied-argument": "Return only the part that changed, and let the caller update its own tensor in place.",
}
