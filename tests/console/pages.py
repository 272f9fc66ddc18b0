"""What the console's tests do to a page."""

import csv
import io
import json
import os
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from tests.servers import PATIENCE

# Markup, both quotes, and what a shell, Python, a URL or a spreadsheet would act on.
AWKWARD = """=<img src=x onerror="alert(1)"> it's $(echo x) `y` \\n & #,%41 !! 茶🙂"""


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_file(filename, content):
    text = content if isinstance(content, str) else as_csv(content)
    return {"name": filename, "mimeType": "text/csv", "buffer": text.encode()}


def button(page, label):
    return page.get_by_role("button", name=label, exact=True)


def link(page, label):
    return page.get_by_role("link", name=label, exact=True)


def settled(page):
    expect(page.locator("h1")).to_be_visible()
    expect(page.locator("[aria-busy]")).to_have_count(0)


def open_tab(page, title):
    link(page, title).click()
    expect(link(page, title)).to_have_attribute("aria-current", "page")
    settled(page)


def fitted(page, name):
    """Wait for the model's page that follows a fit."""
    expect(page.get_by_role("heading", name=name, exact=True, level=1).or_(page.get_by_role("alert"))).to_be_visible(
        timeout=PATIENCE * 1000
    )
    settled(page)
    assert page.get_by_role("alert").all_inner_texts() == []


def downloaded(page, label="Download CSV", within=None):
    # An answer that is still on its way would replace the button in mid-click.
    settled(page)
    with page.expect_download() as download:
        button(within or page, label).click()
    return list(csv.DictReader(io.StringIO(Path(download.value.path()).read_text("utf-8-sig"))))


def run_curl(page, folder=None, **environment):
    command = page.get_by_role("group", name="curl").text_content()
    done = subprocess.run(
        ["sh", "-c", command], capture_output=True, check=True, cwd=folder, env=os.environ | environment
    )
    answer = json.loads(done.stdout)
    assert "detail" not in answer, command
    return answer


def run_python(page):
    """What the Python lines print."""
    printed = []
    exec(page.get_by_role("group", name="Python").text_content(), {"print": printed.append})
    return printed[0]


def expect_picture(page):
    expect(page.locator("img.plot")).to_have_js_property("complete", True)
    assert page.locator("img.plot").evaluate("image => image.naturalWidth") > 0


def matches(page):
    """The options of the item picker that is open."""
    return page.get_by_role("listbox", name="Matches").get_by_role("option")


def pick_item(page, label, words):
    """Choose the best match in an item picker."""
    picker = page.get_by_role("combobox", name=label, exact=True)
    picker.fill(words)
    picker.press("Enter")
    expect(picker).to_have_value("")


def tab_to(page, target, key="Tab"):
    expect(target).to_be_attached()
    for _ in range(40):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press(key)
    raise AssertionError(f"The keyboard does not reach {target}")
