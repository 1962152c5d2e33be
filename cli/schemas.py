"""Rewrites the shipped JSON Schemas from the models: `make schemas`."""

from qvkeras.files import write_json
from qvkeras.spec.registry import BUILT_IN
from qvkeras.spec.schema import agent_schema, preset_schema
from qvkeras.study.spec import study_schema

if __name__ == "__main__":
    schemas = {"agent": agent_schema(), "preset": preset_schema(), "study": study_schema()}
    for kind, schema in schemas.items():
        write_json(BUILT_IN / "schemas" / f"{kind}.json", schema)
