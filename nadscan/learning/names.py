"""Name the data sets and algorithms. `--help` imports this, so it must stay quick to import."""

from enum import StrEnum


class Dataset(StrEnum):
    NSLKDD = "nslkdd"
    NCTU = "nctu"
    TRAFFIC = "traffic"
    TABLE = "table"


class Algorithm(StrEnum):
    HYBRID = "hybrid"
    GREEDY = "greedy"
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
        return self in (Algorithm.HYBRID, Algorithm.GREEDY)


def is_fixed_recipe(dataset: Dataset, algorithm: Algorithm) -> bool:
    """Whether `train_traffic` trains this combination, in which case it is not tuned or sampled."""
    return dataset is Dataset.TRAFFIC and algorithm.names_classes


DEFAULT_FALSE_ALARMS, DEFAULT_SITE_FALSE_ALARMS = 0.04, 0.001
DEFAULT_SAMPLE_ROWS = 1_000_000
DEFAULT_SCENES, DEFAULT_TEST_SCENES, MIN_SCENES = 700, 100, 20
