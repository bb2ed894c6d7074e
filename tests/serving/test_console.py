"""The console in a real browser, on a real `serve`."""

import signal
import subprocess
import sys
import tomllib
from fnmatch import fnmatch

import pytest

from stream_hucb.serving.console import FILES
from tests.browser import ENTER, LEFT, SPACE, chromium
from tests.serving.served import ROOT, Served, clicked, item, shown, until

MARKUP = '<img src=x onerror="document.title=1"><b>Mug</b> &amp;'
SETTINGS = """
policy.meta_paths = ["user>item>category>item", "user>item>tag>item"]
feedback.window_seconds = 0.3
"""


@pytest.fixture(scope="module")
def one_browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(one_browser):
    one_browser.look(1280)
    yield one_browser
    assert one_browser.errors() == []
    one_browser.open("about:blank")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("shop"), settings=SETTINGS) as served:
        cups = [item(f"cup{n}", properties={"title": f"Cup {n}", "category": "cups"}) for n in range(3)]
        served.send(
            item("mug", properties={"title": MARKUP, "category": "cups", MARKUP: "w" * 200}),
            item("__proto__"),
            *cups,
            {"type": "interaction", "user_id": "ann", "item_id": "mug", "kind": MARKUP},
        )
        for number, surface in enumerate(["home"] * 4 + [MARKUP]):
            decision = served.recommend(user_id="bob", k=2, surface=surface)
            served.send(shown(decision), *[clicked(decision)] * (number == 0))
        served.send({"type": "click", "request_id": "never shown", "item_id": "mug"})
        served.ok("/v1/events", {"type": "click", "request_id": "r"})
        until(lambda: served.count("slates") == 5 and served.count("orphan_click"))
        yield served


def fits(browser):
    return browser.value("document.documentElement.scrollWidth <= innerWidth")


def test_it_shows_each_surface_and_what_is_wrong(browser, shop):
    browser.open(shop.url)
    browser.sees("#surfaces", "home")
    assert browser.texts("#surfaces tr:first-child > *")[:4] == ["home", "4", "4", "25%"]
    assert browser.texts("#surfaces th") == ["home", MARKUP]
    assert len(browser.texts("#traffic circle")) == 2 * 3
    [problems] = browser.texts("#problems")
    for words in (
        "no impression came",
        "Send an impression",
        "user>item>tag>item",
        "item_id: Field required",
    ):
        assert words in problems


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (340, "dark")])
def test_the_try_out_keeps_text_as_text_and_changes_nothing(browser, shop, width, scheme):
    browser.look(width, scheme=scheme)
    browser.open(shop.url)
    browser.sees("#tried .history")
    browser.click("#examples [data-id=ann]")
    browser.sees("#tried .history", MARKUP)
    assert set(browser.texts(".slate .link")) == {MARKUP, "Cup 0", "Cup 1", "Cup 2", "__proto__"}
    assert "category" in "".join(browser.texts(".slate .reasons"))
    assert fits(browser)
    browser.click(".history .link")
    browser.sees("#tried h3", "Its neighbours")
    assert browser.texts("#tried h3")[0].startswith(MARKUP)
    assert MARKUP not in browser.texts(".slate .link")
    assert "Cup 0" in browser.texts(".slate .link")
    assert fits(browser)
    assert (browser.texts("main img, main b"), browser.value("document.title")) == ([], "stream-hucb console")
    loaded = browser.value("performance.getEntriesByType('resource').map(each => each.name)")
    assert all(url.startswith(shop.url) for url in loaded)
    assert shop.count("decisions") == 5


def test_it_works_from_the_keyboard(browser, shop):
    browser.open(shop.url)
    browser.sees("#tried .history")
    browser.tab_to("#latency-chart")
    browser.type(LEFT)
    browser.sees("#latency-chart .readout", " ms")
    browser.tab_to("#surfaces input")
    browser.type(SPACE)
    assert len(browser.texts("#traffic circle")) == 3
    assert browser.value("document.activeElement.value") == "home"
    browser.tab_to("#try-id")
    browser.type("nobody" + ENTER)
    browser.sees("#tried", "new visitor")


def test_it_asks_for_the_key_keeps_it_nowhere_and_starts_empty(browser, tmp_path):
    with Served(tmp_path, environment={"STREAM_HUCB_HTTP__KEY": "sesame"}) as served:
        browser.open(served.url)
        browser.sees("#sign-in")
        assert not browser.texts("#console")
        for wrong in ("guess", "sésame"):
            browser.type(wrong + ENTER)
            browser.sees("#key-fault", "not this server's key")
        browser.type("sesame" + ENTER)
        browser.sees("#welcome", "Nothing has come yet")
        [page] = browser.texts("body")
        assert not any(word in page for word in ("NaN", "undefined", "null", "sesame"))
        assert browser.value("localStorage.length + sessionStorage.length + document.cookie.length") == 0
        assert "sesame" not in browser.value("location.href")
        for path, body in (("/v1/preview", {}), ("/v1/examples", None), ("/v1/configure", {"settings": {}})):
            assert served.call(path, body).status == 401
    browser.sees("#notice", "does not answer")


def test_the_page_may_load_nothing_else_and_its_files_are_packaged(shop):
    policy = shop.call("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert shop.call("/console/__init__.py").status == 404
    [patterns] = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"][
        "package-data"
    ].values()
    assert all(any(fnmatch(file.name, each) for each in patterns) for file in FILES.values())


def test_the_demo_shop_beats_best_sellers(browser):
    command = [sys.executable, "-m", "stream_hucb", "demo", "--serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as demo:
        try:
            browser.open(next(line for line in demo.stdout if "console" in line).split()[-1])
            until(lambda: "personal is better than best sellers" in "".join(browser.texts("#verdict")), 120)
            assert len(browser.texts("#variants tr")) == 2
            browser.sees("#lift-chart .band")
            assert sorted(browser.texts("#surfaces th")) == ["home", "offers", "product"]
            browser.look(340)
            assert fits(browser)
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
