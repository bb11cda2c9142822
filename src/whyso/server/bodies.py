"""Reading a request's JSON body, and writing a response's."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from whyso.server.columns import DUPLICATE_KEY
from whyso.server.rows import InputError

Body = TypeVar("Body", bound=BaseModel)
_NOT_AN_OBJECT = "The body must be a JSON object, sent as application/json."


def _create_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return a JSON object in which a repeated key has `DUPLICATE_KEY`, and not its last value."""
    content = dict(pairs)
    if len(content) < len(pairs):
        counts = Counter(key for key, _ in pairs)
        content.update((key, DUPLICATE_KEY) for key, count in counts.items() if count > 1)
    return content


_DECODER = json.JSONDecoder(object_pairs_hook=_create_object)
_ENCODER = json.JSONEncoder(allow_nan=False, check_circular=False)


async def read_body(request: Request, schema: type[Body]) -> Body:
    """Return the validated body. An error quotes no value, as pydantic's own would."""
    # A page on another site can send other media types without the browser's preflight request.
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type != "application/json":
        raise HTTPException(415, _NOT_AN_OBJECT)
    data = await request.body()
    try:
        content = _DECODER.decode(data.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        raise HTTPException(400, "The body is not valid JSON in UTF-8.") from None
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
    path = first["loc"]
    if not path:
        raise InputError(_NOT_AN_OBJECT)
    if path[0] == "rows" and len(path) > 1:
        raise InputError("expected an object with a value for each column.", int(path[1]))
    if path == ("rows",) and first["type"] == "too_long":
        limit = first["ctx"]["max_length"]
        raise InputError(f"`rows` has {len(content['rows']):,} rows. Send at most {limit:,}.")
    raise InputError(f"`{'.'.join(map(str, path))}`: {first['msg']}.")


def create_json_response(
    content: Any, status_code: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Return `content`, which holds only JSON values, as a response."""
    return Response(_ENCODER.encode(content), status_code, headers, "application/json")
