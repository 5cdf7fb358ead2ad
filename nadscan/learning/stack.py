"""The sub-model of Pan, Chen and Qian: three tree ensembles under logistic regression."""

from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier


def tree_stack(seed: int) -> StackingClassifier:
    """The paper gives no sizes. These are small, because a scan walks every tree.

    Each member has one thread, so that sums are taken in one order and a seed gives one model.
    """
    members = {
        "xgboost": XGBClassifier(
            n_estimators=30,
            max_depth=6,
            learning_rate=0.3,
            colsample_bynode=0.5,
            min_child_weight=3,
            max_bin=128,
            n_jobs=1,
            random_state=seed,
        ),
        "forest": RandomForestClassifier(
            n_estimators=12,
            max_leaf_nodes=200,
            min_samples_leaf=5,
            max_features=0.2,
            max_samples=0.3,
            random_state=seed,
        ),
        "lightgbm": LGBMClassifier(
            n_estimators=30,
            num_leaves=31,
            max_depth=8,
            learning_rate=0.25,
            reg_lambda=5,
            colsample_bytree=0.6,
            max_bin=127,
            deterministic=True,
            force_col_wise=True,
            n_jobs=1,
            verbose=-1,
            random_state=seed,
        ),
    }
    # The regression, L2 by default, is fitted on the members' out-of-fold probabilities.
    return StackingClassifier(
        list(members.items()), LogisticRegression(), cv=2, stack_method="predict_proba"
    )
