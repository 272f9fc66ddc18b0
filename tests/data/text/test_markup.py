import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recserve.data.text.markup import visible_text


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        (r"Glazed.\nDishwasher safe", "Glazed. Dishwasher safe"),
        (r"red\ngreen\r\nblue\tteal\\nplum", "red green blue teal plum"),
        (r"Q:\nWhy? Visit\nwww.shop.example", "Q: Why? Visit www.shop.example"),
        (r"caf\u00e9\xa0au lait, Ann\'s", "café au lait, Ann's"),
        (r"Saved in C:\new\table.\nOpen it", r"Saved in C:\new\table. Open it"),
        ("<style>p > b {color: red}</style>Mug<SCRIPT>if (a<b) track('<p>x</p>')</SCRIPT>", "Mug"),
        ("Mug<!-- draft <b>copy</b> --> for tea", "Mug for tea"),
        ("<!--[if mso]><xml><w:View>Normal</w:View></xml><![endif]--><p class=Mso>Mug<o:p></o:p></p>", "Mug"),
        ('<!DOCTYPE html><html><head><link rel="icon" href="a.png"></head><body>Mug</body></html><p>tea', "Mug tea"),
        ('<p hidden>a</p><div style="display: none"><p>b</p></div><noscript>c</noscript>Mug', "Mug"),
        ("<td>Size</td><td>Large</td><li>One<li>Two</p>Three</br>Four", "Size Large One Two Three Four"),
        ("<b>T</b>ea<shop-note>hot</shop-note><img\nalt='a > b' src=x>pot", "Tea hot pot"),
        ('Mug <a href="https://shop.example/cut-o', "Mug"),
        (r"<p class=\"a\">Mug<\/p>\n<p>Tea<\/p>", "Mug Tea"),
        ("<![CDATA[<p>Mug</p>]]>", "Mug"),
        ("&lt;p&gt;Cr&amp;egrave;me&lt;/p&gt;&lt;style&gt;p {}&lt;/style&gt;", "Crème"),
        ("Cr&egrave;me&nbsp;br&#251;l&#xE9;e &amp;amp; tea", "Crème brûlée & tea"),
        ("<p>Use &lt;div&gt;&lt;/div&gt; if a<b, or List<String></p>", "Use <div></div> if a<b, or List<String>"),
    ],
)
def test_only_what_a_reader_sees_is_left(text, seen):
    assert visible_text(text).split() == seen.split()


@pytest.mark.parametrize(
    "text",
    [
        "a < b and c > d, x<y and z=3, I <3 it",
        "Ann <ann@example.com> wrote <snip> at <https://example.com/a>",
        "Put it in a <script> or <style> element",
        "R&D, ?a=1&copy=2",
        r"C:\new\table",
        r"C:\Program Files\tools",
        r"\\nas\reports",
        r"see docs\readme.txt",
        r"$\theta \times \nu$",
        r"\ud83d",
    ],
)
def test_plain_text_stays_as_it_is(text):
    assert visible_text(text) == text


def test_a_long_page_of_unclosed_elements_keeps_every_word():
    assert visible_text("<div>tea " * 5000 + "</i>" * 5000 + "end").split() == ["tea"] * 5000 + ["end"]


PIECES = [
    "<p>",
    "</p>",
    "<!--",
    "-->",
    "<script>",
    "</script>",
    "<a b='",
    "<",
    "&#0;",
    "&#xD800;",
    "\\",
    "\0",
    "</html>",
]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=10).map("".join))
def test_a_broken_page_is_read_and_leaves_nothing_for_the_next(page):
    assert visible_text(f"<p>first</p>{page}").encode().split()[0] == b"first"
    assert visible_text("<p>next</p>").split() == ["next"]
