"""The HTML report, in a real browser where there is one."""

import os
import shutil

import numpy as np
import pytest

import dualimpl as di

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
    assert browser.get_log("browser") == []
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
    assert text("legend") == "13 right 1 wrong 1 unwritten 1 written twice"
    assert text("element") == "dst[1, 1]"
    assert "reference 105 sim 106 work-item (1, 1)" in text("facts")
    assert "it read src[1, 2] wanted src[1, 1]" in text("facts")
    assert HOSTILE in browser.find_element("css selector", ".source").text
    assert "from = i == 5" in browser.find_element("css selector", ".line.error").text

    ActionChains(browser).move_to_element_with_offset(browser.find_element("id", "map"), 96, 32).perform()
    assert text("element") == "dst[2, 3]"
    assert "work-item (3, 2) work-group (1, 1) written at <source>:5 it read src[2, 3]" in text("facts")


def test_a_million_elements_in_a_notebook(browser, tmp_path):
    (tmp_path / "notebook.html").write_text(report_of(1000)._repr_html_(), "utf-8")
    text = visit(browser, tmp_path / "notebook.html")
    assert text("legend").startswith("999,997 right 1 wrong")
    browser.find_element("id", "next").click()
    assert (text("element"), text("facts")) == ("dst[0, 9]", "result unwritten reference 109")
