"""From a table of documents to a model and its card."""

import numpy as np
import polars as pl

from recserve.data.messages import counted
from recserve.data.roles.columns import find_text_columns, is_given, note_other_texts, note_unused_fields, row_ids
from recserve.data.table.base import Table
from recserve.data.text.analyzer import Analyzer
from recserve.data.text.stop_words import STOP_WORDS
from recserve.data.text.tokenizer import Words
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.families.base import Fitted
from recserve.families.tfidf.documents import documents_of
from recserve.families.tfidf.keywords import word_roles
from recserve.families.tfidf.keywords.phrases import LONGEST_TEXT, PhraseStatistics
from recserve.families.tfidf.keywords.scoring import FEW_DOCUMENTS
from recserve.families.tfidf.model import TfidfModel
from recserve.families.tfidf.search.index import InvertedIndex
from recserve.families.tfidf.search.validation import QUERY_WORDS, SearchMetrics, validate
from recserve.kernels.progress import Progress
from recserve.schemas.tfidf import TfidfFit

# Phrases are counted in a sample of about this many words.
_PHRASE_WORDS = 5_000_000
_MEMORY_PER_BYTE = 4


def fit(table: Table, request: TfidfFit, progress: Progress) -> Fitted:
    """Tokenize and index the documents, count their phrases, test the search, and write the card."""
    columns = find_text_columns(table, request)
    ids, id_column = row_ids(table, request)
    note_unused_fields(table, request, ("id", "text"))
    note_other_texts(table, request, [*columns, id_column])
    if id_column is None and len(columns) < len(table.columns) and not is_given(request, "id"):
        table.note("numbered the documents from 0; name a column in `id_column` to use its ids")
    texts = documents_of(table, columns)
    if not texts.str.contains(r"\S").any():
        raise Invalid("data: every text is empty. Send some text, or name its columns in `text_columns`.")
    progress.need(_MEMORY_PER_BYTE * int(texts.str.len_bytes().cast(pl.Int64).sum()), "the index")
    stop_words = request.stop_words if isinstance(request.stop_words, list) else None
    analyzer = Analyzer.choose(texts, request.tokenizer, request.language, stop_words, request.extra_stop_words)
    words = analyzer.split(texts, progress.part(0, 0.4, "splitting words"))
    stems, term_of = analyzer.learn_terms(words.forms, progress.part(0.4, 0.5, "finding terms"))
    index = InvertedIndex.build(words, term_of, request.weighting or "bm25", progress.part(0.5, 0.7, "indexing"))
    phrases = None
    if request.phrases:
        phrases = _count_phrases(analyzer, words, index, request.seed, progress.part(0.7, 0.95, "counting phrases"))
    model = TfidfModel(
        analyzer,
        columns,
        ids,
        Vocabulary.of(pl.Series(words.forms, dtype=pl.String)),
        words.gaps,
        stems,
        index,
        phrases,
        request.synonyms or [],
    )
    scores = None if request.weighting else validate(words, term_of, request.seed)
    params = {
        "language": analyzer.language,
        "tokenizer": analyzer.tokenizer,
        "stop_words": "built-in" if stop_words is None else stop_words,
        "extra_stop_words": request.extra_stop_words,
        "weighting": index.weighting.name,
        "phrases": request.phrases,
        "synonyms": request.synonyms,
        "seed": request.seed,
    }
    roles = {"text": columns} | ({"id": id_column} if id_column else {})
    data = {"rows": table.rows, "columns": roles, "notes": [*table.notes, *_notes(model, request)]}
    metrics = {"terms": len(stems), "words": len(words.form), **(scores or {})}
    return Fitted(model, params, data, metrics, _summary(model, request, scores))


def _count_phrases(
    analyzer: Analyzer, words: Words, index: InvertedIndex, seed: int, progress: Progress
) -> PhraseStatistics:
    documents = index.weighting.documents
    lengths = np.minimum(np.diff(words.starts), LONGEST_TEXT)
    if min(lengths.sum(), _PHRASE_WORDS) < len(words.form):
        size = min(max(documents * _PHRASE_WORDS // lengths.sum(), 1), documents)
        sample = np.sort(np.random.default_rng(seed).choice(documents, size, replace=False))
        words = words.cut(words.starts[sample], words.starts[sample] + lengths[sample])
    document_counts = np.append(index.document_counts, 0)[index.term_of]
    role_of = word_roles.roles(analyzer, words.forms, index.term_of, document_counts, documents)
    return PhraseStatistics.learn(words, index.term_of, role_of, progress)


def _notes(model: TfidfModel, request: TfidfFit) -> list[str]:
    documents, language, notes = len(model.ids), model.analyzer.language, []
    has_terms = np.zeros(documents, bool)
    has_terms[model.index.holders] = True
    if empty := documents - int(has_terms.sum()):
        notes.append(f"{counted(empty, 'document')} with no words, or only stop words: never found, and no keywords")
    if language == "thai":
        notes.append("Thai is split only at spaces and zero-width spaces, so put one of those between its words")
    listed = language in STOP_WORDS or language == "japanese" or isinstance(request.stop_words, list)
    if request.tokenizer == "words" and not listed and request.language != "none":
        notes.append("there are no built-in stop words for this language; `stop_words` takes a list")
    if model.usage and documents < FEW_DOCUMENTS:
        notes.append(f"with fewer than {FEW_DOCUMENTS} documents, a keyphrase must recur or be a name")
    if model.usage and (long := int((np.diff(model.index.starts) > LONGEST_TEXT).sum())):
        notes.append(
            f"{counted(long, 'document')} with over {LONGEST_TEXT:,} words: keyphrases come from the first ones"
        )
    if model.usage and model.usage.texts < documents:
        notes.append(f"phrases were counted in a sample of {counted(model.usage.texts, 'document')}")
    return notes


def _summary(model: TfidfModel, request: TfidfFit, scores: SearchMetrics | None) -> str:
    language = model.analyzer.language
    summary = f"Indexed {counted(len(model.stems), 'term')} of {counted(len(model.ids), 'document')}"
    if language != "none":
        summary += f", {'read' if request.language else 'recognized'} as {language.title()}"
    if request.weighting:
        summary += ". The weighting was given, so search was not tested."
    elif scores is None:
        summary += ". There are too few documents of some length to test search."
    else:
        summary += (
            f". The first {QUERY_WORDS} words were cut from {scores['validation_documents']:,} documents and used to "
            f"search for the rest: the mean reciprocal rank is {scores['mrr']:.3f}, against "
            f"{scores['baseline_mrr']:.3f} for the classic formula. Nothing was chosen on that test."
        )
        if scores["mrr"] <= scores["baseline_mrr"]:
            summary += " On these documents, search is no better than that baseline."
    return summary + " Keywords are not scored, since that takes keywords to compare them with."
