"""Find port scans, host sweeps and floods in packet captures and flow logs."""

__version__ = "0.1.0"
