"""Name the data sets and algorithms. `--help` imports this, so it must stay quick to import."""

from collections.abc import Sized
from enum import StrEnum

from nadscan.core.errors import UsageError


class Dataset(StrEnum):
    NSLKDD = "nslkdd"
    NCTU = "nctu"
    TRAFFIC = "traffic"
    TABLE = "table"

    @property
    def default_algorithm(self) -> "Algorithm":
        return Algorithm.HYBRID if self is Dataset.NSLKDD else Algorithm.GREEDY

    def require_data(self, given: Sized) -> None:
        if self is Dataset.TABLE and not len(given):
            raise UsageError("name the table with --data")
        if self is Dataset.NCTU and not len(given):
            raise UsageError(
                "name the NCTU files with --data. Their licence does not let nadscan download them"
            )


class Algorithm(StrEnum):
    HYBRID = "hybrid"
    GREEDY = "greedy"
    GREEDY_PUBLISHED = "greedy-published"
    ENSEMBLE = "ensemble"
    LOGISTIC_REGRESSION = "logistic-regression"
    SVM = "svm"
    KNN = "knn"
    RANDOM_FOREST = "random-forest"
    LIGHTGBM = "lightgbm"
    XGBOOST = "xgboost"
    NEURAL_NETWORK = "neural-network"
    LSTM = "lstm"
    ONE_CLASS_SVM = "one-class-svm"
    ISOLATION_FOREST = "isolation-forest"
    LOCAL_OUTLIER_FACTOR = "local-outlier-factor"
    ELLIPTIC_ENVELOPE = "elliptic-envelope"
    MAJORITY_VOTE_3 = "majority-vote-3"
    MAJORITY_VOTE_5 = "majority-vote-5"
    ANY_VOTE_3 = "any-vote-3"
    ANY_VOTE_5 = "any-vote-5"
    STACKING = "stacking"

    @property
    def names_classes(self) -> bool:
        """Whether it names the attack's class. The others only tell attack from normal."""
        return self in (Algorithm.HYBRID, Algorithm.GREEDY, Algorithm.GREEDY_PUBLISHED)


def is_fixed_recipe(dataset: Dataset, algorithm: Algorithm) -> bool:
    """Whether `train_traffic` trains this combination, in which case it is not tuned or sampled."""
    return dataset is Dataset.TRAFFIC and algorithm in (Algorithm.HYBRID, Algorithm.GREEDY)


DEFAULT_FALSE_ALARMS, DEFAULT_SITE_FALSE_ALARMS = 0.04, 0.001
UNUSED_SEED = 2**31  # `train` takes only lower seeds, so no model has seen these scenes.
DEFAULT_SAMPLE_ROWS = 1_000_000
DEFAULT_SCENES, DEFAULT_TEST_SCENES, MIN_SCENES = 700, 100, 20
