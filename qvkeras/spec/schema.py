"""JSON Schemas for editors, generated from the models."""

from typing import Any

from qvkeras.spec.agent import AgentSpec
from qvkeras.spec.documents import Document
from qvkeras.spec.registry import WITHOUT_REPLAY
from qvkeras.spec.settings import Settings

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_FILE_KEYS = {
    "$schema": {"type": "string"},
    "extends": {"type": ["string", "null"], "description": "Start from this name or path."},
}


def agent_schema() -> Document:
    schema, settings = _file_schema(AgentSpec), _layer_schema()
    schema["$defs"] |= settings.pop("$defs")
    schema["properties"]["settings"] = settings
    # A spec that extends another may leave out fields, and drop a head with null.
    del schema["$defs"]["Head"]["required"]
    [heads] = schema["properties"]["heads"]["patternProperties"].values()
    heads["anyOf"] = [{"$ref": heads.pop("$ref")}, {"type": "null"}]
    schema["if"] = {"required": ["extends"]}
    whole_heads = {"additionalProperties": {"type": "object", "required": ["type", "target"]}}
    schema["else"] = {"required": ["heads"], "properties": {"heads": whole_heads}}
    return schema


def preset_schema() -> Document:
    schema: Document = {"$schema": _DIALECT} | _layer_schema()
    schema["properties"] |= _FILE_KEYS | {"description": {"type": "string"}}
    schema["properties"][WITHOUT_REPLAY] = {"$ref": "#", "description": "For replay.type none."}
    return schema


def _file_schema(model: Any) -> Document:
    schema = {"$schema": _DIALECT} | model.model_json_schema()
    schema["properties"] |= _FILE_KEYS
    del schema["required"]
    return schema


def _layer_schema() -> Document:
    """Settings as one layer gives them: any subset, and dotted keys too."""
    schema = Settings.model_json_schema()
    for part in (schema, *schema["$defs"].values()):
        part.pop("required", None)
    return schema | {"patternProperties": {r"\.": {}}}
