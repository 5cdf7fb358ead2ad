"""The Python API, which `import nadscan` exports and the command line calls."""
