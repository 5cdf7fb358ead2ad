"""The columns of an NCTU file that follow its time and its two addresses."""

SESSION = ("spt", "dpt", "duration", "out (bytes)", "in (bytes)", "proto")

_COUNTERS = ("cnt_dst", "cnt_src", "cnt_serv_src", "cnt_serv_dst")
_WINDOWS = {"": "2s", "_slow": "60s", "_conn": "last100"}

COUNTERS = tuple(counter + suffix for suffix in _WINDOWS for counter in _COUNTERS)

# For each, the name of the feature that nadscan computes in its place.
COMPUTED_NAMES = {"app": "port_name"} | {
    counter + suffix: f"{counter}_{span}"
    for suffix, span in _WINDOWS.items()
    for counter in _COUNTERS
}
