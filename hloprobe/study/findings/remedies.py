"""Remedies as they are written in PyTorch and in TensorFlow, by rule. A rule itself has JAX's."""

_BARRIER = (
    "Wrap the finished value in torchax.interop.call_jax(jax.lax.optimization_barrier, value), or compute it once in"
    " __init__ if it depends on no input. `hloprobe fix` finds the place and measures it."
)
_TORCH = {
    "recomputed": _BARRIER,
    "duplicated": _BARRIER,
    "large-temporary": "Work in chunks with torch.split, or find the pass behind it with `hloprobe sweep`.",
    "unbound-weight": "Do this work once, in __init__, and keep the result with register_buffer.",
    "sort-as-top-k": "Use torch.topk, with largest=False for the smallest.",
    "unrolled-loop": "Run like layers with torchax.train.ScannedModule, or work on all the steps at once.",
    "copied-argument": "Return only the part that changed, and let the caller update its own tensor in place.",
}


_TF_BARRIER = "Put a barrier after the finished value; `hloprobe fix` finds the place, measures it, and gives the code."
_TENSORFLOW = {
    **dict.fromkeys(("recomputed", "duplicated", "loop-copy"), _TF_BARRIER),
    "large-temporary": "Work in chunks with tf.map_fn, or find the pass behind it with `hloprobe sweep`.",
    "sort-as-top-k": "Use tf.math.top_k, and negate the values for the smallest.",
    "unrolled-loop": "Loop over tf.range, which becomes one tf.while_loop.",
    "tiny-kernels": "Do more in each step: batch what is independent, as with tf.vectorized_map.",
    "slow-in-loop": "Write the loop in Python so that it unrolls, or batch the steps that do not depend on each other.",
    "saved-activations": "Wrap each layer in tf.recompute_grad. It then keeps only its input, and runs forward twice.",
}
BY_FRAMEWORK = {"jax": {}, "torch": _TORCH, "tensorflow": _TENSORFLOW}
