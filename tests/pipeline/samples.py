"""One request as each server logs it: GET /cart?x=1 of shop.example, 512 bytes in 25 ms."""

import json

CLF_TIME, ISO_TIME, EPOCH = "01/Mar/2025:12:00:00 +0000", "2025-03-01T12:00:00.000Z", 1740830400
REQUEST = {
    **{"time": "2025-03-01 12:00:00", "client": "192.0.2.1", "host": "shop.example"},
    **{"method": "GET", "path": "/cart", "query": "x=1", "status": 200, "bytes": 512},
    **{"latency_ms": 25, "user_agent": "a b", "reason": None},
}
_COMBINED = f'192.0.2.1 - - [{CLF_TIME}] "GET /cart?x=1 HTTP/1.1" 200 512'
_BALANCED = (
    f"{ISO_TIME} shop 192.0.2.1:50000 10.0.0.2:80 0.001 0.022 0.002 200 200 34 512 "
    '"GET https://shop.example:443/cart?x=1 HTTP/1.1" "a b" TLS_AES_128_GCM_SHA256 TLSv1.3'
)
_ENVOY = f'[{ISO_TIME}] "GET /cart?x=1 HTTP/2" 200 - '
_CLOUDFLARE = {
    **{"ClientIP": "192.0.2.1", "ClientRequestHost": "shop.example", "RayID": "8f"},
    **{"ClientRequestMethod": "GET", "ClientRequestURI": "/cart?x=1"},
    **{"ClientRequestUserAgent": "a b", "EdgeResponseBytes": 512, "EdgeResponseStatus": 200},
}
_IIS = "date time s-ip cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) cs-host sc-status "
_IIS += "sc-bytes time-taken"
_CLOUDFRONT = {
    **{"date": "2025-03-01", "time": "12:00:00", "x-edge-location": "FRA2", "sc-bytes": "512"},
    **{"c-ip": "192.0.2.1", "cs-method": "GET", "cs(Host)": "d1.cloudfront.example"},
    **{"cs-uri-stem": "/cart", "sc-status": "200", "cs(User-Agent)": "a%20b"},
    **{"cs-uri-query": "x=1", "x-host-header": "shop.example", "time-taken": "0.025"},
}

# By name: the lines of a file, the last of them the request; its format; and what is in no column.
SAMPLES = {
    "nginx with a host": (
        [f'Shop.Example {_COMBINED} "-" "a b" 1740830400.250 0.025'],
        ("combined", "trailing", "1740830400.250 0.025"),
    ),
    "Apache's vhost_combined": (
        [f'shop.example:443 {_COMBINED} "-" "a b" "0.025" "0.024"'],
        ("combined", "trailing", '"0.025" "0.024"'),
    ),
    "Traefik's text": (
        [f'shop.example {_COMBINED} - "a b" 7 "shop@docker" "http://10.0.0.2:80" 25ms'],
        ("combined", "trailing", '7 "shop@docker" "http://10.0.0.2:80" 25ms'),
    ),
    "ALB": ([f'https {_BALANCED} arn:group "Root=1-0"'], ("alb", "backend", "10.0.0.2:80")),
    "ELB": ([_BALANCED], ("elb", "received_bytes", "34")),
    "Envoy's text": (
        [_ENVOY + '34 512 25 24 "192.0.2.1" "a b" "id" "shop.example" "10.0.0.2:80"'],
        ("envoy", "upstream_service_time", "24"),
    ),
    "Istio's text": (
        [
            _ENVOY + 'via_upstream - "-" 34 512 25 24 "-" "a b" "id" "shop.example:80" '
            '"10.0.0.2:80" inbound|80|| 127.0.0.6:1 10.0.0.2:80 192.0.2.1:50000 - default'
        ],
        ("istio", "response_code_details", "via_upstream"),
    ),
    "IIS": (
        [
            "#Fields: date time",
            f"#Fields: {_IIS}",
            "#Date: 2025-03-01 12:00:00",
            "2025-03-01 12:00:00 10.0.0.2 GET /cart x=1 192.0.2.1 a+b shop.example 200 512 25",
        ],
        ("w3c", "s-ip", "10.0.0.2"),
    ),
    "W3C with quotes and seconds": (
        [
            f"#Fields: {_IIS.upper()}",
            '2025-03-01 12:00:00 ::2 GET /cart x=1 192.0.2.1 "a b" shop.example 200 512 0.025',
        ],
        ("w3c", "S-IP", "::2"),
    ),
    "W3C with tabs": (
        [
            "#Fields:\t" + _IIS.replace(" ", "\t"),
            "2025-03-01 12:00:00 ::3 GET /cart x=1 192.0.2.1 a+b shop.example 200 512 25".replace(
                " ", "\t"
            ),
        ],
        ("w3c", "s-ip", "::3"),
    ),
    "CloudFront": (
        ["#Version: 1.0", "#Fields: " + " ".join(_CLOUDFRONT), "\t".join(_CLOUDFRONT.values())],
        ("cloudfront", "cs(Host)", "d1.cloudfront.example"),
    ),
}
_OBJECTS = {
    "CloudFront's JSON": (_CLOUDFRONT, ("cloudfront", "x-edge-location", "FRA2")),
    "Caddy": (
        {
            **{"ts": EPOCH + 0.0, "logger": "http.log", "duration": 0.025, "size": 512},
            "status": 200,
            "request": {
                **{"remote_ip": "10.0.0.9", "client_ip": "192.0.2.1", "method": "GET"},
                **{"host": "shop.example", "uri": "/cart?x=1", "headers": {"User-Agent": ["a b"]}},
            },
        },
        ("caddy", "logger", "http.log"),
    ),
    "Traefik's JSON": (
        {
            **{"ClientHost": "192.0.2.1", "DownstreamContentSize": 512, "DownstreamStatus": 200},
            **{"Duration": 25_000_000, "RequestHost": "shop.example", "RequestMethod": "GET"},
            **{"RequestPath": "/cart?x=1", "StartUTC": "2025-03-01T12:00:00.000000000Z"},
            **{"request_User-Agent": "a b", "time": "2025-03-01T12:00:01Z", "RouterName": "r"},
        },
        ("traefik", "RouterName", "r"),
    ),
    "Envoy's JSON": (
        {
            **{"start_time": ISO_TIME, "method": "GET", "path": "/cart?x=1", "response_code": 200},
            **{"bytes_sent": 512, "duration": 25, "user_agent": "a b", "route_name": "r"},
            **{"authority": "shop.example", "downstream_remote_address": "192.0.2.1:50000"},
        },
        ("envoy", "route_name", "r"),
    ),
    "Cloudflare in nanoseconds": (
        _CLOUDFLARE
        | {"EdgeStartTimestamp": EPOCH * 10**9, "EdgeEndTimestamp": EPOCH * 10**9 + 25 * 10**6},
        ("cloudflare", "RayID", "8f"),
    ),
    "Cloudflare in seconds": (
        _CLOUDFLARE
        | {"EdgeStartTimestamp": "2025-03-01T12:00:00Z", "EdgeTimeToFirstByteMs": 25}
        | {"EdgeEndTimestamp": "2025-03-01T12:00:01Z"},
        ("cloudflare", "EdgeEndTimestamp", "2025-03-01T12:00:01Z"),
    ),
    "nginx's JSON with a rewritten uri": (
        {
            **{"Time_Local": CLF_TIME, "clientip": "192.0.2.1", "host": "shop.example"},
            **{"request": "GET /cart?x=1 HTTP/1.1", "uri": "/index.php", "args": "page=cart"},
            **{"response": 200, "bytes": 512, "duration": "25ms", "agent": "a b"},
        },
        ("json", "uri", "/index.php"),
    ),
}
SAMPLES |= {name: ([json.dumps(fields)], rest) for name, (fields, rest) in _OBJECTS.items()}


def changed(name, changes):
    """A JSON sample with other values. None removes a key."""
    fields = _OBJECTS[name][0] | changes
    return json.dumps({key: value for key, value in fields.items() if value is not None})


def in_docker(line, end="\n"):
    entry = json.dumps({"log": line + end, "stream": "stdout", "time": "2025-03-01T12:00:01Z"})
    return entry.replace("\\t", "\\u0009")  # As Docker writes a tab.
