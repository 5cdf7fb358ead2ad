"""Build an algorithm by name, with the papers' parameters and the grid `--tune` searches."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from sklearn.covariance import EllipticEnvelope
from sklearn.ensemble import IsolationForest, RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, OneClassSVM

from nadscan.core.errors import ModelError
from nadscan.learning.estimators import stack
from nadscan.learning.estimators.cross_fit import CrossFitStack, TunedGreedyClassifier
from nadscan.learning.estimators.greedy import GreedyClassifier
from nadscan.learning.estimators.hybrid import HybridClassifier
from nadscan.learning.estimators.sampled import OneClass, OnSample
from nadscan.learning.estimators.search import Tuned
from nadscan.learning.estimators.selection import ScaledSelection
from nadscan.learning.estimators.vote import VoteClassifier
from nadscan.learning.names import DEFAULT_FALSE_ALARMS, DEFAULT_SAMPLE_ROWS, Algorithm

# The paper's one-class SVM learns from all 67,343 normal rows. Its cost grows with their square.
_MAX_ONE_CLASS_SVM_ROWS = 70_000
_CONTAMINATION = 0.05


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    tune: bool = False
    time_limit_s: float | None = None
    false_alarm_budget: float = DEFAULT_FALSE_ALARMS
    sample_rows: int = DEFAULT_SAMPLE_ROWS
    jobs: int = -1  # joblib's `n_jobs`. It never changes the result.
    search_backend: str = "loky"  # joblib's backend. It never changes the result.
    logs_steps: bool = True

    def tuned(self, estimator: Any, **grid: list[Any]) -> Any:
        search = Tuned(
            estimator, grid, n_jobs=-1, backend=self.search_backend, random_state=self.seed
        )
        return search if self.tune else estimator

    def on_sample(self, estimator: Any, **grid: list[Any]) -> Any:
        inner = {f"estimator__{name}": values for name, values in grid.items()}
        return self.tuned(OnSample(estimator, random_state=self.seed), **inner)

    def on_mostly_normal(self, detector: Any, **grid: list[Any]) -> Any:
        inner = {f"detector__{name}": values for name, values in grid.items()}
        sampled = OneClass(detector, attack_share=_CONTAMINATION, random_state=self.seed)
        return self.tuned(sampled, detector__contamination=[0.02, 0.05, 0.1], **inner)


def _logistic_regression(settings: Settings) -> Any:
    regression = LogisticRegression(
        C=0.05, l1_ratio=0.3, solver="saga", max_iter=1000, random_state=settings.seed
    )
    return settings.on_sample(regression, C=[0.05, 1, 20], l1_ratio=[0, 0.3, 1])


def _svm(settings: Settings) -> Any:
    return settings.on_sample(SVC(C=0.01, gamma=10), C=[0.01, 1, 100], gamma=[1, 10])


def _knn(settings: Settings) -> Any:
    return settings.on_sample(KNeighborsClassifier(n_neighbors=1), n_neighbors=[1, 3, 5, 9])


def _random_forest(settings: Settings) -> Any:
    forest = RandomForestClassifier(100, max_depth=11, max_features=0.5, random_state=settings.seed)
    return settings.on_sample(forest, max_depth=[7, 11, 20], max_features=[0.2, 0.5])


def _lightgbm(settings: Settings) -> Any:
    boosted = stack.lightgbm(
        settings.seed, learning_rate=0.5, max_depth=7, n_estimators=50, num_leaves=71
    )
    return settings.on_sample(
        boosted, learning_rate=[0.1, 0.5], max_depth=[7, 12], n_estimators=[50, 200]
    )


def _xgboost(settings: Settings) -> Any:
    """Neither paper gives parameters for XGBoost, so it uses the library's defaults."""
    boosted = stack.xgboost(settings.seed)
    return settings.on_sample(boosted, learning_rate=[0.1, 0.3], max_depth=[4, 6, 10])


def _neural(settings: Settings, name: str, batch_size: int) -> Any:
    if not find_spec("torch"):
        raise ModelError("this algorithm needs PyTorch. Install nadscan's `neural` extra")
    from nadscan.learning.estimators import neural

    network = getattr(neural, name)(batch_size=batch_size, random_state=settings.seed)
    return settings.tuned(network, dropout=[0.2, 0.5], learning_rate=[0.001, 0.003])


def _one_class_svm(settings: Settings) -> Any:
    svm = OneClassSVM(nu=0.05, gamma=5)
    sampled = OneClass(svm, rows=_MAX_ONE_CLASS_SVM_ROWS, random_state=settings.seed)
    return settings.tuned(sampled, detector__nu=[0.02, 0.05, 0.1], detector__gamma=[1, 5])


def _isolation_forest(settings: Settings) -> Any:
    forest = IsolationForest(contamination=_CONTAMINATION, random_state=settings.seed)
    return settings.on_mostly_normal(forest, max_samples=["auto", 0.2])


def _local_outlier_factor(settings: Settings) -> Any:
    detector = LocalOutlierFactor(contamination=_CONTAMINATION, novelty=True)
    return settings.on_mostly_normal(detector, n_neighbors=[20, 100])


def _elliptic_envelope(settings: Settings) -> Any:
    envelope = EllipticEnvelope(contamination=_CONTAMINATION, random_state=settings.seed)
    return settings.on_mostly_normal(envelope)


VOTERS = (
    Algorithm.SVM,
    Algorithm.KNN,
    Algorithm.ONE_CLASS_SVM,
    Algorithm.RANDOM_FOREST,
    Algorithm.LIGHTGBM,
)
# How many of the voters take part, and how many of those must say yes.
VOTES = {
    Algorithm.MAJORITY_VOTE_3: (3, 2),
    Algorithm.ANY_VOTE_3: (3, 1),
    Algorithm.MAJORITY_VOTE_5: (5, 3),
    Algorithm.ANY_VOTE_5: (5, 1),
    Algorithm.ENSEMBLE: (5, 1),
}


def _stacking(settings: Settings) -> Any:
    members = [(build.__name__[1:], build(settings)) for build in (_svm, _knn, _random_forest)]
    return OnSample(StackingClassifier(members, LogisticRegression()), random_state=settings.seed)


_BINARY: dict[Algorithm, Callable[[Settings], Any]] = {
    Algorithm.LOGISTIC_REGRESSION: _logistic_regression,
    Algorithm.SVM: _svm,
    Algorithm.KNN: _knn,
    Algorithm.RANDOM_FOREST: _random_forest,
    Algorithm.LIGHTGBM: _lightgbm,
    Algorithm.XGBOOST: _xgboost,
    Algorithm.NEURAL_NETWORK: lambda settings: _neural(settings, "FullyConnectedClassifier", 32),
    Algorithm.LSTM: lambda settings: _neural(settings, "LSTMClassifier", 64),
    Algorithm.ONE_CLASS_SVM: _one_class_svm,
    Algorithm.ISOLATION_FOREST: _isolation_forest,
    Algorithm.LOCAL_OUTLIER_FACTOR: _local_outlier_factor,
    Algorithm.ELLIPTIC_ENVELOPE: _elliptic_envelope,
    Algorithm.STACKING: _stacking,
}


def binary_classifier(algorithm: Algorithm, settings: Settings) -> Any:
    """Build one of the first paper's classifiers, for rows transformed by `ScaledSelection`."""
    if algorithm not in VOTES:
        return _BINARY[algorithm](settings)
    voters, needed = VOTES[algorithm]
    return VoteClassifier([_BINARY[voter](settings) for voter in VOTERS[:voters]], needed=needed)


def _greedy(settings: Settings, **stacking: Any) -> Any:
    members = stack.tree_stack(settings.seed).estimators
    sub_model = CrossFitStack(
        members, time_limit_s=settings.time_limit_s, random_state=settings.seed, **stacking
    )
    greedy = TunedGreedyClassifier(sub_model, n_jobs=settings.jobs, verbose=settings.logs_steps)
    return settings.tuned(greedy, estimator__max_rows=[1000, 3000], estimator__ratio=[4, 10])


def _published_greedy(settings: Settings) -> Any:
    """Start with the paper's two members, and add LightGBM for a class where that does better."""
    greedy = GreedyClassifier(
        stack.tree_stack(settings.seed).set_params(lightgbm="drop"),
        rivals=(stack.tree_stack(settings.seed),),
        time_limit_s=settings.time_limit_s,
        n_jobs=settings.jobs,
        verbose=settings.logs_steps,
        random_state=settings.seed,
    )
    return settings.tuned(greedy, threshold=[0.5, 0.8], estimator__xgboost__max_depth=[6, 3])


def build(algorithm: Algorithm, settings: Settings, one_hot: list[int], anomaly: int | None) -> Any:
    """Build an estimator to fit on the classes 0, 1, 2, ..., of which 0 is normal.

    `one_hot` lists the one-hot columns. `anomaly` is the class for `hybrid`'s novelty detector.
    """
    if algorithm is Algorithm.GREEDY:
        return _greedy(settings)
    if algorithm is Algorithm.GREEDY_PUBLISHED:
        return _published_greedy(settings)
    if algorithm is Algorithm.HYBRID:
        return HybridClassifier(
            _greedy(settings, folds=2, refit=True),
            false_alarm_budget=settings.false_alarm_budget,
            anomaly_label=anomaly,
            random_state=settings.seed,
        )
    selection = ScaledSelection(one_hot, random_state=settings.seed)
    return make_pipeline(selection, binary_classifier(algorithm, settings))
