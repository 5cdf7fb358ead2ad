"""Report on models: the model card, evaluation results and plots."""
