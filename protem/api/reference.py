"""The OpenAPI document, and `/docs`, a page of it that needs no script and no other host."""

import base64
import hashlib
import re
from collections import defaultdict
from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from protem.api.enforcing_points import PATHS


def install(app: FastAPI) -> None:
    of_routes = app.openapi

    @cache
    def document() -> dict[str, Any]:
        generated = of_routes()
        return generated | {"paths": PATHS | generated["paths"]}

    @cache
    def rendered() -> tuple[str, dict[str, str]]:
        return _render(document())

    app.openapi = document  # type: ignore[method-assign]

    @app.get("/docs", include_in_schema=False)
    async def page() -> HTMLResponse:
        html, headers = rendered()
        return HTMLResponse(html, headers=headers)


def _render(document: dict[str, Any]) -> tuple[str, dict[str, str]]:
    templates = Environment(loader=PackageLoader("protem.api"), autoescape=True)
    templates.filters |= {"prose": _prose, "type": _type}
    by_tag = defaultdict(list)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            shown = "ANY" if path in PATHS else method.upper()
            by_tag[operation["tags"][0]].append((shown, path, operation))
    style = templates.get_template("reference.css").render()
    html = templates.get_template("reference.html").render(
        document=document, by_tag=by_tag, style=Markup(style)
    )
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; frame-ancestors 'none'"
    return html, {"Content-Security-Policy": policy}


def _prose(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _type(schema: dict[str, Any]) -> Markup:
    if "$ref" in schema:
        return Markup('<a href="#{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return Markup(" or ").join(map(_type, schema["anyOf"]))
    if "enum" in schema:
        return Markup(", ").join(Markup("<code>{}</code>").format(v) for v in schema["enum"])
    if "items" in schema:
        return Markup("list of ") + _type(schema["items"])
    return escape(schema.get("format") or schema.get("type", "any"))
