"""The report in a real browser."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import DUMPS, ROOT, execute, expect, in_namespace, kept_run, recorded_on_a_gpu, run

import hloprobe

pytestmark = pytest.mark.slow

HOSTILE = "</script><img src=x onerror=alert(1)>&lt;$x^$\\N"


@pytest.fixture
def report():
    shutil.copytree(kept_run("run-format-1"), "run")
    run("report", "run")
    return "run/report.html"


def test_the_answer_comes_first(visit, report):
    header = visit(report).inner_text("header")
    assert all(text in header for text in ("faster", "trig_broadcast.py:13", "recomputed"))


def test_a_table_sorts_by_value_from_the_keyboard(visit, report):
    page = visit(report)
    page.locator("#settings th button", has_text="time").first.press("Enter")
    cells = [cell.split() for cell in page.locator("#settings tbody td:nth-child(3)").all_inner_texts() if cell.strip()]
    times = [float(number) / (1000 if unit == "µs" else 1) for number, unit in cells]
    assert times == sorted(times, reverse=True)
    assert min(times) < 1 < 10 < max(times)
    page.keyboard.press("Enter")
    assert page.get_attribute("#settings th:nth-child(3)", "aria-sort") == "ascending"


def listed(page):
    return page.locator("#kernel-table tbody td:first-child").all_inner_texts()


def test_search_finds_each_kernel_by_any_of_its_ops_and_lines(visit):
    run_ = hloprobe.load(recorded_on_a_gpu("pair_forces"))
    page, kernels = visit(run_.report()), run_.hlo().kernels
    everything = {
        (row.name, word) for row in kernels.itertuples() for word in re.split(r",? ", f"{row.ops} {row.source}") if word
    }
    assert {"exponential", "/model/ordinary/pair_forces.py:21"} <= {word.partition("×")[0] for _, word in everything}
    for word in {word for _, word in everything}:
        page.fill("#search", f"BASELINE {word}")
        assert {name for name, own in everything if own == word} <= set(listed(page)), word
    page.fill("#search", "pair_forces.py:1")
    assert listed(page) == []


def test_the_rest_of_a_list_opens(visit, report):
    row = visit(report).locator("#kernel-table tbody tr").first
    assert "cosine" not in row.inner_text()
    row.locator("summary").last.click()
    assert "cosine×6" in row.inner_text()


def test_kernels_and_lines_lead_to_each_other_and_back(visit, report):
    page = visit(report)
    page.locator("#kernel-table tbody a").first.click()
    panel = page.locator("#kernel")
    panel.wait_for()
    assert all(text in panel.inner_text() for text in ("broadcast_multiply_fusion", "cosine(", "jnp.sin(gain * k)"))
    assert panel.locator(".graph .node").count() > 2
    panel.locator("a", has_text="trig_broadcast.py:14").click()
    line = page.locator(".listing :target")
    count = line.locator("a").inner_text()
    line.locator("a").click()
    expect(page.locator("#search")).to_have_value("trig_broadcast.py:14")
    assert page.inner_text("#found").startswith(f"{count} of 1 in baseline, and ")
    page.go_back()
    page.go_back()
    expect(panel).to_be_in_viewport()


def test_after_back_the_menu_names_what_is_shown(visit, report):
    page = visit(report)
    page.select_option("#choice", label="without fusion")
    page.goto("about:blank")
    page.go_back()
    chosen = page.locator("#choice option:checked").text_content()
    assert page.locator(".account:visible h3").text_content() == chosen


def test_the_patch_that_is_copied_applies_and_runs(visit):
    shutil.copytree(kept_run("run-format-3"), "run")
    run_ = hloprobe.load("run")
    [source] = json.loads(Path("run/sources.json").read_text()).values()
    Path("trig_broadcast.py").write_text(source)
    page = visit(run_.report(), permissions=["clipboard-read", "clipboard-write"])
    assert page.inner_text("h1").startswith(f"Patch: {run_.to_dict()['speedup']:.3g}x faster")
    assert "with the same outputs" in page.inner_text("h1")
    assert page.locator("#overview .chart .label").first.inner_text() == "the patch"
    assert "needs the run's folder" in page.inner_text("#next")
    page.click("[data-file]")
    expect(page.locator("[data-file]")).to_have_text("Copied")
    Path("fix.patch").write_text(page.evaluate("navigator.clipboard.readText()"))
    execute(["git", "apply", "fix.patch"], check=True)
    call = "import trig_broadcast as m; fn, args = m.workload(); fn(*args); print(fn.lower(*args).as_text())"
    assert b"optimization_barrier" in execute([sys.executable, "-c", call], capture_output=True, check=True).stdout


def test_a_sweep_says_what_to_run_next_and_has_the_flag(visit, swept):
    page = visit(swept[0] / "report.html")
    commands = page.locator("#next .command").all_text_contents()
    assert commands == ["hloprobe fix run"]
    assert "export XLA_FLAGS=--xla_disable_hlo_passes=fusion" in page.text_content("body")


SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("main *")]
    .filter((e) => e.checkVisibility() && [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim()))
    .map((e) => parseFloat(getComputedStyle(e).fontSize) * (e.getScreenCTM ? e.getScreenCTM().a : 1)))"""


@pytest.mark.parametrize("width", [400, 1280, 1920])
def test_text_is_readable_and_times_are_in_view(visit, width):
    page = visit(hloprobe.load(recorded_on_a_gpu("pair_forces")).report(), viewport={"width": width, "height": 800})
    page.locator("#kernel-table tbody a").first.click()
    page.wait_for_selector("#kernel .graph .node")
    time = page.locator("#kernel-table tbody .n").first.bounding_box()
    assert page.evaluate(SMALLEST_TEXT) >= 11
    assert time["x"] + time["width"] <= page.evaluate("document.documentElement.scrollWidth") == width
    labels = page.locator(".account:visible .label").all_inner_texts()
    assert len(set(labels)) == len(labels) > 3


def test_choosing_a_setting_shows_its_waterfall(visit, report):
    page = visit(report)
    page.select_option("#choice", label="without fusion")
    [text] = page.locator(".account:visible").all_inner_texts()
    assert ("unexplained remainder" in text, "wrapped_" in text) == (True, True)


def test_a_culprit_leads_to_its_source_and_lights_up_its_partners(visit, report):
    page = visit(report)
    page.click("#exhibit-1 .chip")
    assert "jnp.sin(gain * k)" in page.inner_text(":target")
    page.locator("#exhibit-1 .graph").first.locator(".node.l0").first.hover()
    assert all(graph.locator(".node.lit").count() for graph in page.locator("#exhibit-1 .graph").all())
    assert page.locator("#exhibit-1 .source .lit").count() == 1
    assert page.locator("#exhibit-1 .hlo .lit").count()


def test_it_reads_with_scripts_off_and_on_a_phone(visit, report):
    assert visit(report, java_script_enabled=False).locator(".account:visible").count() >= 2
    page = visit(report, viewport={"width": 400, "height": 800}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_no_source_leaves_the_code_out(report):
    run("report", "run", "--no-source", "-o", "bare.html")
    assert "gain" in Path(report).read_text()
    assert not any(text in Path("bare.html").read_text() for text in ("gain * k", "(gain)", "default_rng"))


def test_a_compilers_markup_appears_as_text(visit, report):
    result = next(path for path in Path("run").glob("settings/*/result.json") if '"failed"' in path.read_text())
    result.write_text(json.dumps(json.loads(result.read_text()) | {"message": HOSTILE}))
    run("report", "run")
    page = visit(report)
    assert HOSTILE in page.inner_text(".message")
    assert page.locator("img").count() == 0


def test_markup_in_names_appears_as_text_in_the_graphs_too(visit):
    escaped = HOSTILE.replace("\\", "\\\\")
    for side in ("merger-off", "merger-on"):
        text = next(DUMPS.glob(f"{side}/*bitmerge*after_optimizations.txt")).read_text()
        text = text.replace("HloModule jit_bitmerge", "HloModule </script><b>m").replace("workloads.py", escaped)
        Path(f"{side}.hlo").write_text(text.replace('op_name="x"', 'op_name="<b>&lt;\\\\N</b>"'))
    run("diff", "merger-off.hlo", "merger-on.hlo", "--html", "diff.html")
    page = visit("diff.html")
    assert "</script><b>m" in page.inner_text("#modules")
    assert HOSTILE in page.inner_text(".chip")
    page.locator("#kernel-table tbody a").first.click()
    expect(page.locator("#kernel")).to_contain_text(HOSTILE)
    assert "<b>&lt;\\N</b>" in page.locator(".graph").first.text_content()
    assert (page.locator("img").count(), page.locator("script").count(), page.locator(".graph b").count()) == (0, 1, 0)


def test_graphs_are_drawn_on_a_server_without_glib_or_x11(visit, report):
    Path(report).unlink()
    run("report", "run", prefix=[*in_namespace("m"), ROOT / ".ci/as-on-a-server"])
    assert visit(report).locator("#exhibit-1 .graph .node").count() > 2


def test_a_gpu_runs_report_shows_both_clocks(visit):
    run("report", recorded_on_a_gpu("pair_forces"), "-o", "gpu.html")
    page = visit("gpu.html")
    assert "device time wall time" in " ".join(page.inner_text("#settings thead").split())
    assert "1.00 ms to 0.81 ms on the device" in page.inner_text("h1")


def test_the_profile_links_its_flames_to_lines_with_their_costs(visit):
    shutil.copytree(kept_run("run-format-3"), "run")
    run("report", "run")
    page = visit("run/report.html")
    page.locator(".flame > a", has_text="fn:13").click()
    page.click("#flames .chosen a")
    line = page.locator(".listing :target")
    assert ("jnp.sin(gain * k)" in line.inner_text(), "ms" in line.locator(".margin").first.inner_text()) == (
        True,
        True,
    )
    assert "argument" in page.inner_text("#memory")
