"""scikit-learn estimators: what the papers need that scikit-learn does not have."""
