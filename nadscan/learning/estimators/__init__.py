"""scikit-learn estimators for the parts of the papers' methods that scikit-learn lacks."""
