"""`sweep --search` and `--explain-outputs`, on real XLA."""

import pytest
from support import EXAMPLES, document, verdicts, workload

pytestmark = pytest.mark.slow


def test_search_finds_a_pair_that_helps_only_together():
    # The two temporaries share one buffer, so it stays until both are gone.
    body = """
    def fn(image, codes):
        variation = jnp.sum(jnp.abs(image[1:] - image[:-1]))
        codes = codes + (variation > 0)
        return variation, jnp.sum(codes[:, None] != codes[None], -1)
    """
    path = workload(body, "np.eye(1025, 1024, dtype=np.float32), np.eye(128, dtype=np.int32)")
    pair = ["dot-library-rewriter", "tree_reduction_rewriter"]
    found = document(
        "sweep",
        path,
        "--search",
        "--objective",
        "memory",
        "--min-effect",
        "0.5",
        *(f"--disable={name}" for name in pair),
    )
    assert found["best"]["disabled"] == pair
    alone = [setting["temp_bytes"] for setting in found["settings"] if len(setting["disabled"]) == 1]
    assert alone == pytest.approx([found["baseline"]["temp_bytes"]] * 2, rel=0.05)


@pytest.mark.timed
def test_search_finds_the_pass_that_makes_compiling_slow():
    # The newest JAX shows no such win, so this runs on the pinned one alone.
    body = """
    def fn(x):
        return x * jnp.cumsum(jnp.sort(jnp.asarray(np.random.default_rng(0).random(6000, np.float32))))
    """
    asked = "--objective=compile-time", "--disable=constant_folding", "--disable=dce"
    found = document("sweep", workload(body, "np.ones(6000, np.float32),"), "--search", "--min-effect=1", *asked)
    # A pass that has work only once folding is off may join it.
    assert {"constant_folding", "dce"}.intersection(found["best"]["disabled"]) == {"constant_folding"}


def test_a_setting_that_changes_the_outputs_differs_and_is_explained():
    # The newest JAX keeps the rounding, so this runs on the pinned one alone.
    found = document("sweep", EXAMPLES / "magic_round.py", "--explain-outputs", "--min-effect", "100")
    assert verdicts(found)["algsimp"] == "differs"
    assert found["output_changes"][0]["disabled"] == ["algsimp"]
    assert found["output_changes"][0]["source"][0].endswith("magic_round.py:10")
    lenient = document(
        "sweep", EXAMPLES / "magic_round.py", "--disable", "algsimp", "--tolerance", "0.1", "--min-effect", "100"
    )
    assert verdicts(lenient)["algsimp"] != "differs"
