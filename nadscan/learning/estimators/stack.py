"""Build the sub-model of Pan, Chen and Qian: three tree ensembles under a logistic regression."""

from typing import Any

from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier


# Each library gets one thread, so that sums have a fixed order and a seed gives the same model.
def xgboost(seed: int, **parameters: Any) -> XGBClassifier:
    return XGBClassifier(n_jobs=1, random_state=seed, **parameters)


def lightgbm(seed: int, **parameters: Any) -> LGBMClassifier:
    return LGBMClassifier(
        deterministic=True,
        force_col_wise=True,
        n_jobs=1,
        verbose=-1,
        random_state=seed,
        **parameters,
    )


def tree_stack(seed: int) -> StackingClassifier:
    """The paper gives no sizes. These were chosen by recall on attack types that were held out."""
    return _stacked(
        xgboost(seed, n_estimators=60, learning_rate=0.2, colsample_bynode=0.5, max_bin=128),
        RandomForestClassifier(30, max_samples=0.3, random_state=seed),
        lightgbm(seed, reg_lambda=1, colsample_bytree=0.5, max_bin=127),
    )


def light_tree_stack(seed: int) -> StackingClassifier:
    """Build a smaller stack for the default model, which runs on every flow of every scan."""
    return _stacked(
        xgboost(
            seed,
            n_estimators=30,
            max_depth=10,
            learning_rate=0.3,
            colsample_bytree=0.6,
            min_child_weight=3,
            max_bin=128,
        ),
        RandomForestClassifier(
            n_estimators=8,
            max_leaf_nodes=600,
            min_samples_leaf=3,
            max_features=0.15,
            max_samples=0.2,
            random_state=seed,
        ),
        lightgbm(
            seed,
            n_estimators=30,
            max_depth=12,
            num_leaves=127,
            learning_rate=0.25,
            reg_lambda=5,
            colsample_bytree=0.6,
            max_bin=127,
        ),
    )


def _stacked(*members: Any) -> StackingClassifier:
    """The regression, L2 by default, is fitted on the members' out-of-fold probabilities."""
    named = list(zip(("xgboost", "forest", "lightgbm"), members, strict=True))
    return StackingClassifier(named, LogisticRegression(), cv=2, stack_method="predict_proba")
