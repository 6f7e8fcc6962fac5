"""How long a report of 30,000 kernels takes to write, open, filter and sort, in Chromium.

python large_report.py FOLDER
"""

import shutil
import sys
from pathlib import Path

from common import hloprobe
from playwright.sync_api import sync_playwright

KERNELS, OPS = 30_000, ("sine", "cosine", "tanh", "negate", "exponential")
# From the event until the browser has drawn its result.
TIMED = """async ([selector, value]) => {
    const target = document.querySelector(selector), start = performance.now();
    if (value === null) target.click();
    else { target.value = value; target.dispatchEvent(new Event("input")); }
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def module(changed: int) -> str:
    def body(n: int) -> str:
        where = f'metadata={{op_name="layer{n}" source_file="model.py" source_line={n % 900 + 1}}}'
        first = "abs" if n == changed else OPS[n % 5]
        return (
            f"f{n} {{\n p = f32[64] parameter(0)\n a = f32[64] {first}(p), {where}\n"
            f" ROOT b = f32[64] add(a, p), {where}\n}}"
        )

    calls = (f" fusion.{n + 1} = f32[64] fusion(fusion.{n}), kind=kLoop, calls=f{n}" for n in range(KERNELS))
    entry = ["ENTRY main {", " fusion.0 = f32[64] parameter(0)", *calls, "}"]
    return "\n".join(["HloModule large, is_scheduled=true", *map(body, range(KERNELS)), *entry])


if __name__ == "__main__":
    (folder := Path(sys.argv[1]).resolve()).mkdir(parents=True, exist_ok=True)
    for name, changed in (("before", -1), ("after", KERNELS - 5)):
        (folder / f"{name}.hlo").write_text(module(changed))
    _, seconds = hloprobe("diff", "before.hlo", "after.hlo", "--html", "large.html", cwd=folder)
    print(f"diffed and written in {seconds:.1f} s; {(folder / 'large.html').stat().st_size / 1e6:.1f} MB")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        page.goto((folder / "large.html").as_uri())
        print(f"opens in {page.evaluate('performance.getEntriesByType(`navigation`)[0].domComplete'):.0f} ms")
        page.locator("#search").scroll_into_view_if_needed()
        for value in ("c", "cosine", "model.py:13", ""):
            print(f"search `{value}`: {page.evaluate(TIMED, ['#search', value]):.0f} ms, {page.inner_text('#found')}")
        print(f"sort: {page.evaluate(TIMED, ['#kernel-table th button', None]):.0f} ms")
