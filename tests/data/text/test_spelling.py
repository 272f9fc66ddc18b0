import polars as pl
import pytest

from recserve.data.text.analyzer import Analyzer


def terms(text, language, **options):
    analyzer = Analyzer.choose(pl.Series([text]), language=language, **options)
    words = analyzer.split([text])
    stems = analyzer.stems(words.forms)
    return [stems[form] for form in words.form if stems[form]]


@pytest.mark.parametrize("language", ["english", "turkish", "french", "italian", "german", "none"])
@pytest.mark.parametrize(
    "spellings",
    [
        ("ışıklı", "IŞIKLI", "Işıklı"),
        ("İstanbul", "istanbul", "ISTANBUL", "İSTANBUL", "İstanbul".lower()),
        ("iphone", "IPHONE"),
        ("Straße", "STRASSE"),
        ("cœur", "COEUR"),
        ("wall-e", "WALL·E", "Wall•E"),
        ("col·lecció", "COL·LECCIÓ", "coŀlecció"),
        ("U.S.A.", "usa"),
    ],
    ids=lambda spellings: spellings[0],
)
def test_spellings_of_a_word_have_the_same_terms(spellings, language):
    first, *others = (terms(spelling, language) for spelling in spellings)
    assert first
    assert others == [first] * len(others)


@pytest.mark.parametrize("language", ["english", "french", "italian", "spanish", "none"])
@pytest.mark.parametrize("apostrophe", "'’ʼ‘´")
@pytest.mark.parametrize(
    ("word", "written"),
    [("Amélie", "d'Amélie"), ("été", "L'été"), ("arte", "dell'arte"), ("Ann", "Ann's"), ("İzmir", "İzmir'den")],
)
def test_a_word_is_found_beside_an_apostrophe(word, written, apostrophe, language):
    (term,) = terms(word, language)
    assert term in terms(written.replace("'", apostrophe), language)


def test_other_apostrophes_stay_inside_their_words():
    assert terms("O'Brien c'mon ma'am isn’t it's", "english") == ["o'brien", "c'mon", "ma'am"]


@pytest.mark.parametrize(("word", "inflected"), [("ışık", "IŞIKLARI"), ("kitap", "kitabı"), ("tarih", "TARİHLERİ")])
def test_turkish_endings_are_still_stemmed(word, inflected):
    assert terms(word, "turkish") == terms(inflected, "turkish")


def test_stop_words_are_dropped_in_any_spelling():
    assert terms("ışıklı lamba MI", "turkish", extra_stop_words=["IŞIKLI"]) == terms("lamba", "turkish")


def test_a_style_sheet_does_not_hide_the_language():
    page = f"<style>{'p {margin: 0} ' * 100}</style><p>Le thé est dans la tasse et sur la table</p>"
    assert Analyzer.choose(pl.Series([page])).language == "french"
