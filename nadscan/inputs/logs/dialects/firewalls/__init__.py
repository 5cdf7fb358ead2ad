"""The logs of firewalls, with a file for each vendor."""
