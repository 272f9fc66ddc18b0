import pytest

NAMES = [
    ("cp1252", ["Crème brûlée", "Café au lait"]),
    ("cp1252", ["£5", "£6.50"]),
    ("cp1252", ["Größe M", "Käse"]),
    ("cp1252", ["Søren", "Málaga", "Renée", "Genève", "Peña", "naïve"]),
    ("cp1250", ["Żółta herbata", "Książka", "Łódź"]),
    ("cp1250", ["Příliš žluťoučký", "Čaj"]),
    ("cp1251", ["зелёный чай", "кофе"]),
    ("cp1253", ["Καφές", "Πράσινο τσάι"]),
    ("cp1254", ["Işıklı ayna", "Çay bardağı", "Şeker"]),
    ("cp949", ["녹차", "커피 잔", "김민수"]),
    ("big5", ["綠茶", "咖啡杯", "臺灣烏龍茶"]),
    ("cp932", ["ソース", "ポット", "表示"]),
    ("utf-16-le", ["田中", "café"]),
]


@pytest.mark.parametrize(("encoding", "names"), NAMES)
def test_a_few_names_after_many_ids_and_numbers_are_read_as_written(read, encoding, names):
    lines = [f"{row},{row * 7919},{name},4.5\n" for row, name in enumerate(["tea"] * 5000 + names)]
    table = read(("id,code,name,price\n" + "".join(lines)).encode(encoding))
    assert table.values("name")[5000:] == names


@pytest.mark.parametrize("filename", ["data.csv", "data.jsonl"])
def test_a_stray_byte_leaves_the_rest_of_utf8_intact(read, filename):
    line = '{"id": 1, "name": "%s"}\n' if filename.endswith("jsonl") else "1,%s\n"
    head = "\n" if filename.endswith("jsonl") else "id,name\n"
    table = read((head + line % "Crème" + line % "it#s" + line % "茶").encode().replace(b"#", b"\x92"), filename)
    assert table.values("name") == ["Crème", "it\ufffds", "茶"]
    assert "1 stray byte" in table.notes[0]
    assert "line 3" in table.notes[0]


def test_a_character_across_two_blocks_is_no_fault(read):
    table = read("name,n\n" + "茶茶茶,1\n" * 100_000)
    assert table.notes == []
    assert set(table.values("name")) == {"茶茶茶"}


@pytest.mark.parametrize(
    "content",
    [
        "user\x01item\nann\x010123\nbob\x01café, hot\n",
        "user\x1fitem\nann\x1f0123\nbob\x1fcafé, hot\n",
        "user\titem\n\x1b[1;31mann\x1b[0m\t0123\nbob\tcafé, hot\n",
        "user\titem\nann\0\t0123\nbob\tcafé, hot\n",
        'user,item\n="ann",="0123"\r\nbob,="café, hot"',
        'user;item\n"=""ann""";"=""0123"""\nbob;café, hot\n',
    ],
)
def test_control_characters_and_formulas_around_text_are_not_part_of_it(read, cells, content):
    table = read(content)
    assert table.columns == ("user", "item")
    assert cells(table) == [["ann", "0123"], ["bob", "café, hot"]]


def test_an_equals_sign_elsewhere_stays(read):
    assert read('id,text\n1,"<a href=""x"">"\n2,"="\n3,=A1\n').values("text") == ['<a href="x">', "=", "=A1"]
