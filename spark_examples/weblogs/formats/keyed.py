"""The formats whose lines name their values: JSON, and W3C extended with its #Fields line."""

from collections.abc import Mapping
from dataclasses import dataclass, field

# What a format may supply, as text. parsing.py makes the columns from these.
FIELDS = (
    "date",  # In UTC, where `time` is only the time of day.
    "time",
    "end_time",
    "client",
    "client_and_port",
    "forwarded_for",
    "user",
    "host",
    "method",
    "request",  # As in "GET /a?b HTTP/1.1".
    "target",  # As the client sent it.
    "path",  # Perhaps rewritten by the server, so the two before it come first.
    "query",
    "status",
    "bytes",
    "referer",
    "user_agent",
    "latency_s",
    "latency_ms",
    "latency_us",
    "latency_ns",
    "latency_stages",  # Seconds to be added up, with spaces between.
    "time_taken",  # Milliseconds if it is whole, and else seconds.
    "latency",  # In a unit that only the value or --latency-unit can tell.
    "trailing",  # What follows the last known field of a text line.
)


@dataclass(frozen=True)
class KeyedFormat:
    """A line is in this format if it has the status key, and one of `marks` if there are any."""

    name: str
    # For each field, its keys, the best first. A dot leads into an object, where case matters.
    keys: Mapping[str, tuple[str, ...]]
    marks: tuple[str, ...] = ()
    space: str = " "  # How a user agent's spaces are written.
    # For a field, a regular expression that must be found in a value for it to be that field.
    shapes: Mapping[str, str] = field(default_factory=dict)
    # The two hex digits of each byte that the server percent-encodes in ENCODED_FIELDS.
    encoded: str | None = None


ENCODED_FIELDS = ("path", "query", "referer", "user_agent")


_W3C_KEYS = {
    "date": ("date",),
    "time": ("time",),
    "client": ("c-ip",),
    "forwarded_for": ("x-forwarded-for", "cs(X-Forwarded-For)"),
    "user": ("cs-username",),
    "host": ("x-host-header", "cs-host", "cs(Host)"),
    "method": ("cs-method",),
    "path": ("cs-uri-stem", "cs-uri"),
    "query": ("cs-uri-query",),
    "status": ("sc-status",),
    "bytes": ("sc-bytes",),
    "referer": ("cs(Referer)", "cs(Referrer)"),
    "user_agent": ("cs(User-Agent)",),
}

KEYED_FORMATS = (
    KeyedFormat(
        "caddy",
        {
            "time": ("ts",),
            "client": ("request.client_ip", "request.remote_ip"),
            "client_and_port": ("request.remote_addr",),
            "forwarded_for": ("request.headers.X-Forwarded-For.0",),
            "user": ("user_id",),
            "host": ("request.host",),
            "method": ("request.method",),
            "target": ("request.uri",),
            "status": ("status",),
            "bytes": ("size",),
            "referer": ("request.headers.Referer.0",),
            "user_agent": ("request.headers.User-Agent.0",),
            "latency_s": ("duration",),
            "latency": ("duration",),
        },
        marks=("request.uri",),
        shapes={"latency_s": r"\D|^0$"},  # With duration_format ms or ns, it is a whole number.
    ),
    KeyedFormat(
        "traefik",
        {
            "time": ("StartUTC", "StartLocal", "time"),
            "client": ("ClientHost",),
            "forwarded_for": ("request_X-Forwarded-For",),
            "user": ("ClientUsername",),
            "host": ("RequestHost",),
            "method": ("RequestMethod",),
            "target": ("RequestPath",),
            "status": ("DownstreamStatus",),
            "bytes": ("DownstreamContentSize",),
            "referer": ("request_Referer",),
            "user_agent": ("request_User-Agent",),
            "latency_ns": ("Duration",),
        },
    ),
    KeyedFormat(
        "envoy",  # With the keys that Istio and Envoy Gateway give it.
        {
            "time": ("start_time", "timestamp"),
            "client_and_port": ("downstream_remote_address",),
            "forwarded_for": ("x_forwarded_for", "x-forwarded-for"),
            "host": ("authority", ":authority"),
            "method": ("method",),
            "target": ("path", "x-envoy-origin-path"),
            "status": ("response_code",),
            "bytes": ("bytes_sent",),
            "referer": ("referer",),
            "user_agent": ("user_agent", "user-agent"),
            "latency_ms": ("duration",),
        },
        marks=("start_time", "response_flags"),
    ),
    KeyedFormat(
        "cloudflare",
        {
            "time": ("EdgeStartTimestamp",),
            "end_time": ("EdgeEndTimestamp",),
            "client": ("ClientIP",),
            "host": ("ClientRequestHost",),
            "method": ("ClientRequestMethod",),
            "target": ("ClientRequestURI",),
            "path": ("ClientRequestPath",),
            "status": ("EdgeResponseStatus",),
            "bytes": ("EdgeResponseBytes", "EdgeResponseBodyBytes"),
            "referer": ("ClientRequestReferer",),
            "user_agent": ("ClientRequestUserAgent",),
            "latency_ms": ("EdgeTimeToFirstByteMs",),
        },
    ),
    KeyedFormat(
        "cloudfront",
        {**_W3C_KEYS, "time": ("time", "timestamp(ms)"), "latency_s": ("time-taken",)},
        marks=("x-edge-location", "x-edge-request-id", "x-edge-result-type"),
        space="%20",  # Older logs encode it twice.
        encoded="[0189A-F][0-9A-F]|2[02357]|3[CE]|5[B-E]|60|7[B-F]",
    ),
    KeyedFormat("w3c", {**_W3C_KEYS, "time_taken": ("time-taken",)}, space="+"),
)

# Any other JSON: nginx's variables, and the names that people usually give them.
OTHER_JSON = KeyedFormat(
    "json",
    {
        "time": ("time", "timestamp", "@timestamp", "time_iso8601", "time_local", "ts", "msec"),
        "client": ("remote_addr", "client_ip", "remote_ip", "client", "ip", "clientip"),
        "forwarded_for": ("http_x_forwarded_for", "x_forwarded_for", "xff"),
        "user": ("remote_user", "user"),
        "host": ("http_host", "vhost", "domain", "host", "server_name"),
        "method": ("request_method", "method"),
        "request": ("request",),
        "target": ("request_uri",),
        "path": ("uri", "path", "url"),
        "query": ("args", "query_string", "query"),
        "status": ("status", "status_code", "response", "response_code"),
        "bytes": ("body_bytes_sent", "bytes_sent", "bytes", "size"),
        "referer": ("http_referer", "http_referrer", "referer", "referrer"),
        "user_agent": ("http_user_agent", "user_agent", "agent"),
        "latency_s": ("request_time", "responsetime"),
        "latency_ms": ("latency_ms", "duration_ms", "responseTime"),
        "latency": ("latency", "duration", "response_time"),
    },
)
# The first is seconds in nginx configurations, and the second milliseconds in Node's loggers.
CASE_SENSITIVE_KEYS = ("responsetime", "responseTime")
