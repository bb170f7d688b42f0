"""JSON Schemas of the files that users write, from the classes that check them."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from recalsim import studies
from recalsim.models.schema import ModelFile


def scenario() -> dict[str, Any]:
    classes = {name: studies.named(name).schemas for name in studies.NAMES}
    references, schema = models_json_schema(
        [(section, "validation") for sections in classes.values() for section in sections],
        title="recalsim scenario",
    )
    branches = []
    for name, sections in classes.items():
        choices = [references[section, "validation"] for section in sections]
        for choice in choices:  # any other required key may be given under `vary`
            schema["$defs"][choice["$ref"].rpartition("/")[2]]["required"] = ["study"]
        branches.append(
            {"if": {"properties": {"study": {"const": name}}}, "then": {"anyOf": choices}}
        )
    top = {"type": "object", "required": ["study"], "properties": {"study": {"enum": [*classes]}}}
    return {"$schema": GenerateJsonSchema.schema_dialect, **top, "allOf": branches, **schema}


def model() -> dict[str, Any]:
    schema = ModelFile.model_json_schema() | {"title": "recalsim model"}
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema}
