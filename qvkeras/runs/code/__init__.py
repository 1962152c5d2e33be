"""A digest of all that a run's results depend on, beside its config."""

from qvkeras.runs.code.survey import (
    Survey,
    code_digest,
    digest_parts,
    planned_survey,
    reload_if_edited,
    surveying_once,
    with_digest,
)

__all__ = [
    "Survey",
    "code_digest",
    "digest_parts",
    "planned_survey",
    "reload_if_edited",
    "surveying_once",
    "with_digest",
]
