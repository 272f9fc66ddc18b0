"""Requests and answers of TF-IDF."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from recserve.schemas.base import (
    Answer,
    BaseSchema,
    Count,
    FitRequest,
    Id,
    Offset,
    Request,
    Rows,
    RowsAnswer,
    RowsRequest,
)

LANGUAGES = {
    "ar": "arabic", "ca": "catalan", "cs": "czech", "da": "danish", "de": "german", "el": "greek", "en": "english",
    "es": "spanish", "et": "estonian", "eu": "basque", "fa": "persian", "fi": "finnish", "fr": "french", "ga": "irish",
    "he": "hebrew", "hi": "hindi", "hu": "hungarian", "hy": "armenian", "id": "indonesian", "it": "italian",
    "ja": "japanese", "ko": "korean", "lt": "lithuanian", "ne": "nepali", "nl": "dutch", "no": "norwegian",
    "pl": "polish", "pt": "portuguese", "ro": "romanian", "ru": "russian", "sr": "serbian", "sv": "swedish",
    "ta": "tamil", "th": "thai", "tr": "turkish", "uk": "ukrainian", "zh": "chinese",
}  # fmt: skip
_NAMES = [*sorted(LANGUAGES.values()), "none"]


def _language_name(value: object) -> str:
    name = str(value).lower()
    name = LANGUAGES.get(name.replace("_", "-").partition("-")[0], name)
    if name not in _NAMES:
        raise ValueError(f"Give a two-letter code or one of {', '.join(_NAMES)}")
    return name


Language = Annotated[str, BeforeValidator(_language_name)]
QueryText = Annotated[Id, Field(max_length=100_000)]
Synonyms = Annotated[
    list[Annotated[list[Annotated[Id, Field(min_length=1, max_length=100)]], Field(min_length=2, max_length=100)]],
    Field(max_length=10_000),
]


class TfidfFit(FitRequest):
    """Texts to index for keywords and search."""

    data: Rows
    language: Language | None = Field(
        None,
        description="Decides the stop words and the stemmer: a name (english), a code (en) or none. "
        "By default it is recognized.",
    )
    stop_words: list[str] | Literal["built-in"] | None = Field(
        "built-in", description="Words to ignore, in place of the language's own. [] ignores none."
    )
    extra_stop_words: list[str] = Field([], description="Words to ignore as well.")
    tokenizer: Literal["words", "whitespace"] = Field(
        "words", description="`words` finds words in any script; `whitespace` splits at spaces and changes nothing."
    )
    weighting: Literal["bm25", "classic"] | None = Field(
        None,
        description="`classic` is count / length × log10((N + 1) / (n + 1)). "
        "By default `bm25`, and the card compares the two.",
    )
    phrases: bool = Field(True, description="Whether keywords may have several words.")
    synonyms: Synonyms | None = Field(None, description="Lists of words or phrases that mean the same in a search.")

    @model_validator(mode="after")
    def _language_needs_words(self) -> Self:
        if self.tokenizer == "whitespace" and self.language not in (None, "none"):
            raise ValueError("`language` does not apply to the tokenizer `whitespace`; leave one of them out")
        return self


class TfidfKeywordsRequest(RowsRequest):
    """Texts or fitted documents to find the keywords of."""

    data: Rows | None = Field(None, description="New texts: strings, or rows with text columns. In a form, a file.")  # type: ignore[assignment]
    ids: list[Id] | None = Field(None, description="Fitted documents, in place of `data`.")
    n: Count = 10


class _Search(Request):
    n: Count = 10
    feedback: bool | None = Field(
        None,
        description="Whether terms of the first hits help to order the rest. "
        "By default they do, unless the weighting is `classic`.",
    )
    forgiving: bool = Field(
        False,
        description="Match as a search box does: forgive slips, accents and joined or split words, complete the last "
        "word, and put documents with every word first.",
    )
    offset: Offset = 0
    excerpts: bool = Field(False, description="Give each hit the words around its matches.")

    @model_validator(mode="after")
    def _one_ranking(self) -> Self:
        if self.forgiving and self.feedback:
            raise ValueError("`feedback` does not apply to a `forgiving` search; leave one of them out")
        return self


class TfidfSearchRequest(_Search):
    """One search."""

    query: QueryText = Field(description="Words or a question.")


class TfidfBatchRequest(_Search):
    """Many searches."""

    queries: list[QueryText] = Field(max_length=100_000, description="The queries, each answered as by `search`.")


class TfidfSimilarRequest(Request):
    """A request for the documents most like a fitted one."""

    id: Id = Field(description="A fitted document.")
    n: Count = 10


class TfidfKeyword(BaseSchema):
    """A keyword with its score."""

    term: str = Field(description="A word or phrase, as the text first writes it.")
    score: float = Field(description="Above 0; higher is better.")


class TfidfKeywords(RowsAnswer):
    """The keywords of each text."""

    keywords: list[list[TfidfKeyword]] = Field(description="The keywords of each text, best first.")


class TfidfHit(BaseSchema):
    """A document with its score."""

    id: str = Field(description="The document.")
    score: float = Field(description="Above 0; higher is better.")
    excerpt: str | None = Field(None, description="With `excerpts`: up to 30 of its words, without punctuation.")
    highlights: list[list[int]] | None = Field(
        None, description="The first character and the end of each word of the excerpt that matched."
    )


class TfidfHits(Answer):
    """The documents found by one search."""

    results: list[TfidfHit] = Field(description="The documents that share a term, best first.")


class TfidfBatchHits(Answer):
    """The documents found by each search."""

    results: list[list[TfidfHit]] = Field(description="The hits of each query.")


class TfidfTerm(BaseSchema):
    """A term of the vocabulary."""

    term: str = Field(description="The word as it is most often written.")
    documents: int = Field(description="How many documents hold it, in any form.")
    idf: float = Field(description="Its inverse document frequency under the model's weighting.")


class TfidfTerms(Answer):
    """A page of the vocabulary."""

    terms: list[TfidfTerm] = Field(description="Those in the most documents come first.")
    total: int = Field(description="How many terms the model has.")
