"""The HTML report, in a real browser where there is one."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

import dualimpl as di
from dualimpl.conformance import Bench
from dualimpl.conformance.report import maps, reads
from dualimpl.conformance.threeway import check_job

HOSTILE = "</script><img src=x onerror=alert(1)><!--"
SOURCE = f"""
__kernel void k(__global const int *src, __global int *dst, int n) {{
    const int i = get_global_id(1) * n + get_global_id(0);
    const int from = i == 5 ? 6 : i;
    if (i != 9) dst[i] = src[from]; // {HOSTILE}
    if (i == 3) dst[2] = src[2];
}}
"""


def report_of(n):
    x = np.arange(100, 100 + n * n, dtype=np.int32).reshape(n, n)
    return di.Kernel(SOURCE, "k").check((n, n), (2, 2), x, di.Out(x.copy(), x), n, device=False)


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-background-networking disable-component-update window-size=1300,900"
    for flag in flags.split() + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.implicitly_wait(30)
        yield driver


def visit(browser, path):
    browser.get(path.as_uri())
    if browser.execute_script("return window.length"):
        browser.switch_to.frame(0)
    browser.find_element("css selector", "body[data-ready]")
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "rendering"] == []
    return lambda name: " ".join(browser.find_element("id", name).text.split())


def test_source_text_stays_text():
    report = report_of(4)
    assert "&lt;/script&gt;&lt;img" in report.html()
    assert "<img" not in report.html()
    assert report._repr_html_().count("<") == 2


def test_pointing_at_an_element_shows_its_writer_and_reads(browser, tmp_path):
    from selenium.webdriver import ActionChains

    report_of(4).save(tmp_path / "a page é.html")
    text = visit(browser, tmp_path / "a page é.html")
    assert text("legend") == "1 wrong 1 unwritten 1 written twice 13 right"
    assert text("element") == "dst[1, 1]"
    assert "reference 105 sim 106 work-item (1, 1)" in text("facts")
    assert "it read src[1, 2] wanted src[1, 1]" in text("facts")
    assert HOSTILE in browser.find_element("css selector", ".source").text
    assert "from = i == 5" in browser.find_element("css selector", ".line.error").text

    ActionChains(browser).move_to_element_with_offset(browser.find_element("id", "map"), 96, 32).perform()
    assert text("element") == "dst[2, 3]"
    assert "work-item (3, 2) work-group (1, 1) written at <source>:5 it read src[2, 3]" in text("facts")


def test_the_page_works_in_a_notebook(browser, tmp_path):
    (tmp_path / "notebook.html").write_text(report_of(300)._repr_html_(), "utf-8")
    text = visit(browser, tmp_path / "notebook.html")
    assert text("legend").endswith("89,997 right")
    browser.find_element("id", "next").click()
    assert (text("element"), text("facts")) == (
        "dst[0, 9]",
        "result unwritten reference 109 wanted src[0, 9]",
    )


@pytest.fixture
def show(browser, tmp_path):
    def show(report):
        report.save(tmp_path / "page.html")
        return visit(browser, tmp_path / "page.html")

    return show


def faults_on_screen(browser):
    """The bounds of the map's red pixels, and those of all that is drawn, as left, top, right and bottom."""
    return browser.execute_async_script("""requestAnimationFrame(() => {
        const map = document.getElementById("map"), {data} = map.getContext("2d").getImageData(0, 0, map.width, map.height);
        const bounds = accepts => {
          const xs = new Set(), ys = new Set();
          for (let n = 0; n < data.length; n += 4)
            if (accepts(data[n], data[n + 1])) xs.add(n / 4 % map.width), ys.add(Math.floor(n / 4 / map.width));
          return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
        };
        arguments[0]([bounds((r, g) => r == 0xd9 && g == 0x3a), bounds((r, g) => r == 0xbf && g == 0xe5)]);
    })""")  # noqa: E501


def spoilt(shape, where):
    x = np.zeros(shape, np.uint8)
    expect = x.copy()
    expect[where] = 1
    copy = (
        "kernel void k(global uchar *src, global uchar *dst) { int i = get_global_id(0); dst[i] = src[i]; }"
    )
    return di.Kernel(copy, "k").check(x.size, None, x, di.Out(x.copy(), expect), device=False)


def test_the_last_column_of_a_colour_image_is_a_column(browser, show):
    show(spoilt((48, 64, 3), np.s_[:, -1, 0]))
    (left, top, right, bottom), _ = faults_on_screen(browser)
    assert bottom - top > 20 * (right - left)


def test_the_last_row_of_a_large_image_shows_with_its_writers_and_reads(browser, show, monkeypatch):
    for module, limit in [(maps, "MOST_DETAILED"), (maps, "_WINDOW"), (reads, "_LOG_CAPACITY")]:
        monkeypatch.setattr(module, limit, 1 << 13)
    text = show(spoilt((100, 2600), -1))
    (left, top, right, _), (first, _, last, lowest) = faults_on_screen(browser)
    assert left <= first < last <= right
    assert top >= lowest - 3
    assert text("element") == "dst[99, 0]"
    assert "reference 1 sim 0 work-item (257400)" in text("facts")
    assert "it read src[99, 0]" in text("facts")


def test_a_click_near_a_red_dot_pins_it_and_the_zoom_stays(browser, show):
    from selenium.webdriver import ActionChains

    text = show(spoilt((600, 900), ([10, 400], [10, 700])))
    canvas = browser.find_element("id", "map")
    (_, _, right, bottom), _ = faults_on_screen(browser)
    offset = right + 1 - canvas.size["width"] // 2, bottom - canvas.size["height"] // 2
    ActionChains(browser, 0).move_to_element_with_offset(canvas, *offset).click().perform()
    assert text("element") == "dst[400, 700]"
    browser.find_element("id", "in").click()
    zoomed = faults_on_screen(browser)
    ActionChains(browser, 0).move_to_element(canvas).perform()
    browser.execute_script("document.getElementById('input-pane').style.flexGrow = 1.05")
    assert text("element") == "dst[400, 700]"
    assert faults_on_screen(browser)[0] == zoomed[0]


def test_every_misplaced_element_has_its_wanted_place_in_the_input_that_is_copied(browser, show):
    source = """kernel void k(global int *order, global int *src, global int *dst) {
        int i = get_global_id(0); dst[i] = src[order[i]]; }"""
    x, order = np.arange(100, 140, dtype=np.int32), np.arange(40, dtype=np.int32) ^ 1
    text = show(di.Kernel(source, "k").check(40, None, order, x, di.Out(x.copy(), x), device=False))
    for n in range(3):
        assert text("facts").endswith(f"wanted src[{n}]")
        browser.find_element("id", "next").click()
    choice = browser.find_element("id", "input")
    assert choice.get_attribute("value") == "src"
    choice.send_keys("order")
    assert text("input-title") == "int32 (40) read"


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (np.float32([-0.0]), "-0.0"),
        (np.float16([0.1]), "0.1"),
        (np.complex64([1.5 - 2j]), "1.5-2j"),
        (np.array([((1, 2), 0.1)], [("at", "i2", 2), ("mass", "f4")]), "{.at = (1, 2), .mass = 0.1}"),
    ],
)
def test_values_print_as_their_type(show, value, shown):
    copy = (
        "kernel void k(global uchar *src, global uchar *dst) { int i = get_global_id(0); dst[i] = src[i]; }"
    )
    report = di.Kernel(copy, "k").check(value.nbytes, None, value, di.Out(value.copy(), value), device=False)
    assert f"result right reference {shown} sim {shown} " in show(report)("facts")


def test_a_histogram_is_neither_written_twice_nor_right_and_its_printf_shows(browser, show, device):
    source = """kernel void k(global int *bins) {
        atomic_inc(bins + get_global_id(0) % 2); if (!get_global_id(0)) printf("<b>hello"); }"""
    text = show(di.Kernel(source, "k").check(8, None, np.zeros(2, np.int32)))
    assert text("legend") == "2 same on sim and cl"
    assert [one.text for one in browser.find_elements("css selector", ".printed")] == ["<b>hello"] * 2


def test_headers_with_one_name_stay_apart_and_long_files_are_whole(tmp_path):
    for folder, index in (("a", 1), ("b", 2)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "util.h").write_text(f"void {folder}(global int *p) {{ p[{index}] = 0; }}\n")
    filler = "".join(f"// filler {n}\n" for n in range(300))
    main = tmp_path / "k.cl"
    main.write_text(
        f'#include "a/util.h"\n#include "b/util.h"\n{filler}kernel void k(global int *p) {{ a(p); b(p); }}'
    )
    page = di.Kernel(main, "k").check(1, None, np.zeros(1, np.int32), device=False).html()
    first, second = page.index(">a/util.h</h2>"), page.index(">b/util.h</h2>")
    assert first < page.index("p[1] = 0") < second < page.index("p[2] = 0")
    assert "// filler 150<" in page


def test_runs_hold_each_work_items_elements_exactly():
    generator = np.random.default_rng(0)
    items, flat = generator.integers(0, 20, 300), generator.integers(-1, 30, 300)
    runs = reads.as_runs(items, 0, flat).T.tolist()
    held = [(item, first + n * stride) for item, _, first, count, stride in runs for n in range(count)]
    assert held == sorted(set(zip(items.tolist(), flat.tolist(), strict=True)))
    assert reads.as_runs(np.zeros(64, int), 0, np.arange(64) * 784).T.tolist() == [[0, 0, 0, 64, 784]]


def test_a_page_describes_the_run_that_was_checked_after_its_files_are_edited(tmp_path):
    header, main = tmp_path / "shift.h", tmp_path / "k.cl"
    header.write_text("int shifted(int i) { return i ^ 1; }")
    main.write_text(
        '#include "shift.h"\nkernel void k(global int *a, global int *b) { b[0] = a[shifted(0)]; }'
    )
    x = np.int32([5, 6])
    report = di.Kernel(main, "k").check(1, None, x, di.Out(x[:1].copy(), 5), device=False)
    before = report.html()
    header.write_text("int shifted(int i) { return i; }")
    main.unlink()
    assert report.html() == before


def test_a_computed_element_shows_its_steps_and_its_lines_show_their_traffic(browser, tmp_path):
    source = """kernel void k(global const int *x, global int *y) {
        int i = get_global_id(0);
        y[i] = x[8 * i] + x[8 * i + 1];
    }"""
    y = di.Out(np.empty(32, np.int32), lambda x: x[:, :3].sum(1))
    report = di.Kernel(source, "k").check(32, 32, np.ones((32, 8), np.int32), y, device=False)
    report.save(tmp_path / "page.html", profile=True)
    text = visit(browser, tmp_path / "page.html")
    assert text("story").startswith("the reference uses x[0, 2], which never reached y[0]")
    assert text("story").endswith("made from x[0, 0:2]")
    assert text("input-title") == "int32 (32, 8) flowed in left out"
    assert browser.find_element("css selector", "#line-0-3 .waste").text == "68 / 12"


def test_a_line_that_two_launches_ran_shows_their_traffic_together():
    job = spoilt((64,), 0).job
    report = check_job(replace(job, launches=[*job.launches] * 2), Bench.find(False), explained=False)
    assert ">8 / 8</b>" in report.html(profile=True)
