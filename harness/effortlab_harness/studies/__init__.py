"""The studies. A new one is a row here and a section in `manifest.py`."""

from effortlab_harness.study import Study

STUDIES = (
    Study("prompts"),
    Study("walk-forward"),
    Study("cohorts", status_views={"forward": "forward_status"}),
)

__all__ = ["STUDIES"]
