"""The bodies of the service's requests and responses, and its OpenAPI schema."""

# No `from __future__ import annotations`: pydantic must resolve the local request types.

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema
from pydantic.json_schema import models_json_schema

from whyso.runtime.version import VERSION
from whyso.server.columns import ColumnParser

Numbers = float | list[float]  # a list has an entry for each of `outputs`
_JSON_TYPES = {
    "number": {"type": ["number", "null"]},
    "date": {"type": ["string", "null"], "description": "ISO 8601"},
    "category": {"type": ["string", "number", "boolean", "null"]},
}


class Health(BaseModel):
    status: Literal["ok"]
    version: str
    bundle_hash: str | None


class ErrorDetail(BaseModel):
    detail: str
    row: int | None = Field(description="The index in `rows`, from 0.")
    column: str | None


class ExplainedRow(BaseModel):
    prediction: Numbers = Field(description="`base` plus the sum of `values`, in `unit`.")
    probability: Numbers | None = Field(description="Null unless the model predicts one.")
    values: dict[str, Numbers] = Field(description="Each feature's Shapley value.")
    stderr: dict[str, Numbers] | None = Field(description="Null if the values are exact.")


class Explanation(BaseModel):
    bundle_hash: str | None
    unit: str
    outputs: list[str] | None = Field(description="The classes or targets, if there are several.")
    base: Numbers
    rows: list[ExplainedRow]


class Reason(BaseModel):
    rank: int = Field(description="From 1; 0 for a declined row that has no reason.")
    code: str | None
    feature: str | None
    text: str
    contribution: float | None = Field(description="Towards the decline, in `unit`.")
    stderr: float | None
    points: float | None
    stability: float | None
    tied: bool
    protected: bool
    fallback: bool


class DecidedRow(BaseModel):
    decision: Literal["approved", "declined"]
    prediction: float = Field(description="The value that was compared with the cutoff.")
    score: float | None = Field(description="In points, if the policy has `pdo`.")
    reasons: list[Reason]


class Decisions(BaseModel):
    bundle_hash: str | None
    policy_hash: str
    rule: str
    unit: str
    rows: list[DecidedRow]


class RequestTypes(NamedTuple):
    """The pydantic model of each endpoint's body."""

    explain: Any
    reasons: Any


def create_request_types(columns: Sequence[ColumnParser], max_rows: int) -> RequestTypes:
    """Return the types, which describe a row's `columns` but leave their validation to them."""
    row_schema = {
        "type": "object",
        "properties": {column.key: _JSON_TYPES[column.kind] for column in columns},
        "required": [column.key for column in columns],
    }

    class RowsRequest(BaseModel):
        model_config = ConfigDict(extra="forbid")
        rows: list[Annotated[dict[str, Any], WithJsonSchema(row_schema)]] = Field(
            min_length=1, max_length=max_rows, fail_fast=True
        )

    class ExplainRequest(RowsRequest):
        scale: Literal["score", "response"] = "score"

    return RequestTypes(ExplainRequest, RowsRequest)


def create_openapi_schema(request_types: RequestTypes, has_token: bool) -> dict[str, Any]:
    """Return the OpenAPI document of the endpoints that programs call."""
    models = [*request_types, Health, ErrorDetail, Explanation, Decisions]
    references, definitions = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )

    def describe_body(description: str, model: type[BaseModel]) -> dict[str, Any]:
        content = {"application/json": {"schema": references[model, "validation"]}}
        return {"description": description, "content": content}

    def describe_post(name: str, summary: str, request: Any, response: Any) -> dict[str, Any]:
        operation = {
            "operationId": name,
            "requestBody": describe_body("The rows.", request) | {"required": True},
            "responses": {
                "200": describe_body(summary, response),
                "422": describe_body("The input is invalid.", ErrorDetail),
            },
            "security": [{"token": []}] if has_token else [],
        }
        return {"post": operation}

    health = {"200": describe_body("The versions of whyso and of the bundle.", Health)}
    values = "Each row's prediction and Shapley values."
    reasons = "Each row's decision under the policy, and the reasons for a decline."
    return {
        "openapi": "3.1.0",
        "info": {"title": "whyso", "version": VERSION},
        "paths": {
            "/v1/explain": describe_post(
                "explain_rows", values, request_types.explain, Explanation
            ),
            "/v1/reasons": describe_post("decide_rows", reasons, request_types.reasons, Decisions),
            "/health": {"get": {"operationId": "get_health", "responses": health}},
        },
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
