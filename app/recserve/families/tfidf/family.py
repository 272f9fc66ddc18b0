"""TF-IDF as the service sees it."""

from recserve.data.table.json_rows import read_rows
from recserve.families.base import Family
from recserve.families.tfidf.fit import fit
from recserve.families.tfidf.model import TfidfModel
from recserve.kernels.progress import SILENT
from recserve.schemas.tfidf import TfidfFit
from recserve.settings import Limits


def warm() -> None:
    texts = ["green tea", "green tea leaves"]
    request = TfidfFit(data=texts)
    model = fit(read_rows(texts, request, Limits()), request, SILENT).model
    assert isinstance(model, TfidfModel)
    model.keywords(texts, 1)
    model.search(texts, 1)
    model.search(["gren tea"], 1, forgiving=True)
    model.similar("0", 1)
    model.plot()


FAMILY = Family("tfidf", TfidfFit, TfidfModel, fit, warm)
