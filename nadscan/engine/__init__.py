"""Where work runs, and where its results wait. Nothing here knows of traffic."""
