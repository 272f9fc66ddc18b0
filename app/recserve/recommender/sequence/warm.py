"""Compile the sequence model's kernels, which the fit of a small log does not reach."""

from recserve.kernels.progress import SILENT
from recserve.recommender.sequence.examples import Examples
from recserve.recommender.sequence.fit import fit
from recserve.recommender.sequence.prediction import Predictor
from recserve.recommender.state.content import Content
from recserve.recommender.state.content.layers import Layers
from recserve.recommender.state.events import Events
from recserve.recommender.state.history import History
from recserve.recommender.training.data import TrainingData
from recserve.recommender.training.log import TrainingLog


def warm() -> None:
    log = TrainingLog.of(Events.of([0, 1, 2], time=[0, 1, 2]), 3, 0)
    data = TrainingData(log, Content(), None, 0)
    predictor = Predictor(fit(Examples(log), data, None, SILENT), 3)
    prediction = predictor.predict(History.of(log.events, log.scale), Layers())
    assert prediction is not None
    prediction.attribution(prediction.candidates()[0])
