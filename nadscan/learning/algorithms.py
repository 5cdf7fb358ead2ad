"""Build an algorithm by name, with the papers' parameters and the grid `--tune` searches."""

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
from nadscan.learning.estimators.greedy import GreedyClassifier, TunedGreedyClassifier
from nadscan.learning.estimators.hybrid import HybridClassifier
from nadscan.learning.estimators.selection import ScaledSelection
from nadscan.learning.estimators.wrappers import OneClass, OnSample, Tuned, VoteClassifier
from nadscan.learning.names import DEFAULT_FALSE_ALARMS, DEFAULT_SAMPLE_ROWS, Algorithm

# The paper's one-class SVM learns from all 67,343 normal rows. Its cost grows with their square.
_MAX_ONE_CLASS_SVM_ROWS = 70_000
_CONTAMINATION = 0.05
VOTERS = ("svm", "knn", "one-class-svm", "random-forest", "lightgbm")
# How many of the voters take part, and how many of those must say yes.
VOTES = {
    Algorithm.MAJORITY_VOTE_3: (3, 2),
    Algorithm.ANY_VOTE_3: (3, 1),
    Algorithm.MAJORITY_VOTE_5: (5, 3),
    Algorithm.ANY_VOTE_5: (5, 1),
    Algorithm.ENSEMBLE: (5, 1),
}


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    tune: bool = False
    time_limit_s: float | None = None
    false_alarm_budget: float = DEFAULT_FALSE_ALARMS
    sample_rows: int = DEFAULT_SAMPLE_ROWS
    search_backend: str = "loky"  # joblib's backend. It never changes the result.
    jobs: int = -1  # joblib's `n_jobs`. It never changes the result.
    logs_steps: bool = True

    def tuned(self, estimator: Any, prefix: str = "", /, **grid: list[Any]) -> Any:
        if not self.tune:
            return estimator
        grid = {prefix + name: values for name, values in grid.items()}
        backend = self.search_backend
        return Tuned(estimator, grid, n_jobs=-1, backend=backend, random_state=self.seed)

    def on_sample(self, estimator: Any, **grid: list[Any]) -> Any:
        return self.tuned(OnSample(estimator, random_state=self.seed), "estimator__", **grid)

    def on_mostly_normal(self, detector: Any, **grid: list[Any]) -> Any:
        detector.set_params(contamination=_CONTAMINATION)
        sampled = OneClass(detector, attack_share=_CONTAMINATION, random_state=self.seed)
        return self.tuned(sampled, "detector__", contamination=[0.02, 0.05, 0.1], **grid)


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


def _greedy(settings: Settings, **stacking: Any) -> Any:
    stacking |= {"time_limit_s": settings.time_limit_s, "random_state": settings.seed}
    sub_model = stack.CrossFitStack(stack.tree_stack(settings.seed).estimators, **stacking)
    greedy = TunedGreedyClassifier(sub_model, n_jobs=settings.jobs, verbose=settings.logs_steps)
    return settings.tuned(greedy, "estimator__", max_rows=[1000, 3000], ratio=[4, 10])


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


def binary_classifier(algorithm: Algorithm, settings: Settings) -> Any:
    """Build one of the first paper's classifiers, for rows transformed by `ScaledSelection`."""
    if algorithm in (Algorithm.NEURAL_NETWORK, Algorithm.LSTM):
        return _neural_network(algorithm, settings)
    single = _single_classifiers(settings)
    if algorithm in VOTES:
        voters, needed = VOTES[algorithm]
        return VoteClassifier([single[name] for name in VOTERS[:voters]], needed=needed)
    if algorithm is Algorithm.STACKING:
        members = [(name, single[name]) for name in ("svm", "knn", "random-forest")]
        stacked = StackingClassifier(members, LogisticRegression())
        return OnSample(stacked, random_state=settings.seed)
    return single[algorithm]


def _single_classifiers(settings: Settings) -> dict[str, Any]:
    seed, on_sample, on_normal = settings.seed, settings.on_sample, settings.on_mostly_normal
    linear = LogisticRegression(
        C=0.05, l1_ratio=0.3, solver="saga", max_iter=1000, random_state=seed
    )
    forest = RandomForestClassifier(100, max_depth=11, max_features=0.5, random_state=seed)
    boosted = stack.lightgbm(seed, learning_rate=0.5, max_depth=7, n_estimators=50, num_leaves=71)
    svm = OneClass(OneClassSVM(nu=0.05, gamma=5), rows=_MAX_ONE_CLASS_SVM_ROWS, random_state=seed)
    isolation = IsolationForest(random_state=seed)
    return {
        "logistic-regression": on_sample(linear, C=[0.05, 1, 20], l1_ratio=[0, 0.3, 1]),
        "svm": on_sample(SVC(C=0.01, gamma=10), C=[0.01, 1, 100], gamma=[1, 10]),
        "knn": on_sample(KNeighborsClassifier(n_neighbors=1), n_neighbors=[1, 3, 5, 9]),
        "random-forest": on_sample(forest, max_depth=[7, 11, 20], max_features=[0.2, 0.5]),
        "lightgbm": on_sample(
            boosted, learning_rate=[0.1, 0.5], max_depth=[7, 12], n_estimators=[50, 200]
        ),
        # Neither paper gives parameters for XGBoost, so it has the library's defaults.
        "xgboost": on_sample(stack.xgboost(seed), learning_rate=[0.1, 0.3], max_depth=[4, 6, 10]),
        "one-class-svm": settings.tuned(svm, "detector__", nu=[0.02, 0.05, 0.1], gamma=[1, 5]),
        "isolation-forest": on_normal(isolation, max_samples=["auto", 0.2]),
        "local-outlier-factor": on_normal(LocalOutlierFactor(novelty=True), n_neighbors=[20, 100]),
        "elliptic-envelope": on_normal(EllipticEnvelope(random_state=seed)),
    }


def _neural_network(algorithm: Algorithm, settings: Settings) -> Any:
    if not find_spec("torch"):
        raise ModelError("this algorithm needs PyTorch. Install nadscan's `neural` extra")
    from nadscan.learning.estimators.neural import FullyConnectedClassifier, LSTMClassifier

    is_lstm = algorithm is Algorithm.LSTM
    network = LSTMClassifier(batch_size=64) if is_lstm else FullyConnectedClassifier()
    network.set_params(random_state=settings.seed)
    return settings.tuned(network, dropout=[0.2, 0.5], learning_rate=[0.001, 0.003])
