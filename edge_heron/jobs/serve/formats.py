"""The JSON that a request asks for: a `response_format`, or a call of a tool that it forces."""

import json
from typing import Any, Literal

from pydantic import BaseModel, Field

from edge_heron.jobs.serve.errors import HttpError
from edge_heron.records.schemas import Schema


class _NamedSchema(BaseModel):
    description: str | None = None
    value: Schema | None = Field(None, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _NamedSchema | None = None
    value: Schema | None = Field(None, alias="schema")
    """Where llama.cpp's clients put it."""

    def wanted(self, usual: Schema | None) -> Schema | None:
        """A request for any JSON object is met by the server's own schema."""
        if self.type == "text":
            return None
        if self.json_schema and self.json_schema.value:
            return _described(self.json_schema.value, self.json_schema.description)
        if self.type == "json_schema" and not self.value:
            raise HttpError("response_format needs json_schema.schema", "response_format")
        return self.value or (
            usual if usual and usual.get("type", "object") == "object" else {"type": "object"}
        )


class _Function(BaseModel):
    name: str
    description: str | None = None
    parameters: Schema | None = None

    @property
    def arguments(self) -> Schema:
        whole = {"type": "object"} | (self.parameters or {})
        if not whole.get("properties") and whole.keys() <= {"type", "properties", "required"}:
            whole["additionalProperties"] = False  # it takes none
        return _described(whole, self.description)


class Tool(BaseModel):
    function: _Function | None = None
    """None for a tool of another kind, which is never called."""


class ToolChoice(BaseModel):
    type: Literal["function"]
    function: _Function


class ForcedTools:
    """The tools of which a request demands that one is called."""

    def __init__(self, tools: list[Tool], choice: ToolChoice | str) -> None:
        name = choice.function.name if isinstance(choice, ToolChoice) else None
        offered = {tool.function.name: tool.function for tool in tools if tool.function}
        self._functions = [each for each in offered.values() if name in (None, each.name)]
        if not self._functions:
            raise HttpError("tool_choice demands a function that is not among the tools", "tool_choice")

    @property
    def schema(self) -> Schema:
        """Of several, the model first names the one that it calls."""
        if len(self._functions) == 1:
            return self._functions[0].arguments
        calls = []
        for number, function in enumerate(self._functions):
            place = f"#/anyOf/{number}/properties/arguments"
            arguments = json.loads(json.dumps(function.arguments).replace('"$ref": "#', f'"$ref": "{place}'))
            fields = {"name": {"const": function.name}, "arguments": arguments}
            calls.append({"type": "object", "properties": fields, "required": list(fields)})
        menu = (f"{each.name}: {each.description or ''}".strip(": ") for each in self._functions)
        return {"anyOf": calls, "description": "\n".join(menu)}

    def call(self, text: str) -> dict[str, Any]:
        if len(self._functions) == 1:
            return {"name": self._functions[0].name, "arguments": text}
        chosen = json.loads(text)
        return {"name": chosen["name"], "arguments": json.dumps(chosen["arguments"], ensure_ascii=False)}


def _described(schema: Schema, description: str | None) -> Schema:
    return {"description": description} | schema if description else schema
