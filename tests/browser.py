"""Headless Chromium, driven through chromedriver's own HTTP protocol."""

import base64
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.broker import free_port
from tests.serving.served import call, until

TAB, ENTER, SPACE, LEFT = "\ue004", "\ue007", " ", "\ue012"
_FLAGS = "headless disable-gpu disable-quic disable-background-networking"
_FLAGS += " disable-component-update hide-scrollbars"


class Browser:
    def __init__(self, port, session):
        self._port, self._session = port, session

    def _command(self, path, body=None):
        reply = call(self._port, f"/session/{self._session}{path}", body)
        assert reply.status == 200, reply.body
        return reply.body["value"]

    def _devtools(self, name, **parameters):
        return self._command("/goog/cdp/execute", {"cmd": name, "params": parameters})

    def open(self, url):
        self._command("/url", {"url": url})

    def look(self, width, height=800, scheme="light"):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._devtools("Emulation.setDeviceMetricsOverride", **metrics)
        self._devtools(
            "Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}]
        )

    def value(self, expression, *arguments):
        return self._command("/execute/sync", {"script": f"return {expression}", "args": arguments})

    def texts(self, selector):
        """Of the elements that match and can be seen."""
        found = "[...document.querySelectorAll(arguments[0])].filter(each => each.checkVisibility())"
        return self.value(f"{found}.map(each => each.innerText ?? '')", selector)

    def sees(self, selector, text=""):
        until(lambda: any(text in each for each in self.texts(selector)), 30)

    def click(self, selector):
        [element] = self._command("/element", {"using": "css selector", "value": selector}).values()
        self._command(f"/element/{element}/click", {})

    def type(self, keys):
        presses = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self._command("/actions", {"actions": [{"type": "key", "id": "keys", "actions": presses}]})

    def tab_to(self, selector):
        for _ in range(100):
            if self.value("document.activeElement.matches(arguments[0])", selector):
                return
            self.type(TAB)
        pytest.fail(f"the Tab key never reaches {selector}")

    def errors(self):
        """What the page has logged since the last call: exceptions, and whatever its policy blocked."""
        lines = self._command("/se/log", {"type": "browser"})
        return [line["message"] for line in lines if line["source"] != "network"]

    def screenshot(self):
        return base64.b64decode(self._command("/screenshot"))


def _listens(port):
    try:
        return call(port, "/status")
    except ConnectionRefusedError:
        return None


@contextmanager
def chromium():
    if not shutil.which("chromedriver"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromedriver on PATH")
    flags = [f"--{flag}" for flag in _FLAGS.split() + ["no-sandbox"] * (os.geteuid() == 0)]
    wanted = {"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "WARNING"}}
    port = free_port()
    with subprocess.Popen(["chromedriver", f"--port={port}", "--silent"]) as driver:
        try:
            until(lambda: _listens(port))
            reply = call(port, "/session", {"capabilities": {"alwaysMatch": wanted}})
            assert reply.status == 200, reply.body
            session = reply.body["value"]["sessionId"]
            try:
                yield Browser(port, session)
            finally:
                call(port, f"/session/{session}", method="DELETE")
        finally:
            driver.terminate()
