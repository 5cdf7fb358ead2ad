"""The flow classifier: the detector that asks the model for the class of each flow."""
