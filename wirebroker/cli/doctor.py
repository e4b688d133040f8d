"""`wirebroker doctor`: a running broker's findings, from its HTTP API."""

import argparse
import json
import os
import textwrap
import urllib.request
from http.client import HTTPException
from urllib.error import HTTPError

from wirebroker.cli.http import TOKEN_VARIABLE
from wirebroker.cli.text import printable
from wirebroker.config.definitions import suggestion

_DEFAULT_URL = "http://localhost:8080"
_TIMEOUT_S = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "List what a broker's clients do that will hurt in production, and exit with status 1 if "
        f"there is any. The broker needs --http-port. A token is read from {TOKEN_VARIABLE}."
    )
    parser.add_argument("--url", default=_DEFAULT_URL, help=f"default: {_DEFAULT_URL}")
    parser.add_argument(
        "--ignore", action="append", default=[], metavar="CODE", help="may be repeated"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> str | None:
    from wirebroker.devtools.control.diagnostics.findings import CODES

    for code in options.ignore:
        if code not in CODES:
            return printable(f"No finding has the code {code!r}.{suggestion(code, CODES)}")
    url = options.url if "://" in options.url else f"http://{options.url}"
    try:
        findings = [each for each in _fetch(url) if each["code"] not in options.ignore]
    except HTTPError as error:
        with error:
            body = error.read(500).decode(errors="replace")
        return printable(f"{url} answers with status {error.code}: {body}")
    except (HTTPException, KeyError, OSError, TypeError, ValueError) as error:
        cause = getattr(error, "reason", error)
        return printable(f"Cannot get findings from {url}: {cause}. Is that its --http-port?")
    if options.json:
        print(json.dumps(findings))
    else:
        for each in findings:
            print(printable(f"{each['code']}, client {each['client_id']!r}"))
            print(textwrap.indent(textwrap.fill(printable(each["message"]), 96), "    "))
    if findings:
        return f"{len(findings)} finding{'' if len(findings) == 1 else 's'}."
    if not options.json:
        print("No findings.")
    return None


def _fetch(url: str) -> list[dict[str, str]]:
    request = urllib.request.Request(f"{url.rstrip('/')}/api/findings")
    if token := os.environ.get(TOKEN_VARIABLE, "").strip():
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as response:
        return list(json.load(response))
