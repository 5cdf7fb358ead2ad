"""Run tasks and store their results. Nothing here is specific to network traffic."""
