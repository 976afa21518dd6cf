"""What goes wrong on the drill's bad night: mishaps at steady rates, and passing troubles."""

from typing import Any

from effortlab_harness.simulator.faults import Mishap

RATES: dict[Mishap, float] = {
    "server_error": 0.01,
    "overloaded": 0.005,
    "throttled": 0.002,
    "reset": 0.005,
    "dropped": 0.005,
    "garbage": 0.005,
    "stream_cut": 0.003,
    "stream_error": 0.002,
    "late_error": 0.002,
    "cut_after_ending": 0.003,
    "error_after_ending": 0.003,
    "unknown_ending": 0.002,
    "fenced": 0.02,
    "prose": 0.01,
    "malformed": 0.01,
    "empty": 0.002,
    "create_failed": 0.05,
    "create_dropped": 0.1,
    "expired": 0.1,
    "line_failed": 0.01,
    "line_missing": 0.005,
    "line_garbled": 0.002,
    "line_repeated": 0.005,
    "line_unknown": 0.005,
    "download_cut": 0.1,
}
TROUBLES: tuple[dict[str, Any], ...] = (
    {"outage": "overloaded"},
    {"outage": "server_error"},
    {"outage": "reset"},
    {"outage": "not_found"},
    {"rates": RATES | {"server_error": 0.35, "overloaded": 0.55}},  # a brownout
    {"rates": RATES | {"stream_cut": 1}},  # a gateway that cuts every stream
    {"streams": "ignored", "idle_seconds": 0.03},  # one that buffers them, and gives up
    {},  # a token expires while its command fails
    {},
)
CALM = {"outage": None, "streams": "served", "idle_seconds": None}
