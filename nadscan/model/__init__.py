"""The model file and its scorers. Nothing here imports a training library."""
