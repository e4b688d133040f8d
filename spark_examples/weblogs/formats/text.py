"""The formats whose values are known by their place in the line."""

from spark_examples.weblogs.formats.log_format import ESCAPED, TRAILING, TextFormat, compile_format

_QUOTED_OR_DASH = rf'(?:"(?={ESCAPED}")|(?=-(?!\S)))((?<="){ESCAPED}|-)"?+'

# Common and combined, and what Apache, nginx and Traefik put before and after them.
_COMBINED = TextFormat(
    "combined",
    r"(?:([^\s:]++:\d++|[\w.-]++) )??"
    r"([!-~&&[^,]]++(?:, ?[^\s,]++)*+) "  # X-Forwarded-For lists proxies after the client.
    # A user may have spaces only after the usual dash, or any prefix would pass for these fields.
    r'(?:- |\S++ (?=\S++ \[))([^\["]+|"") \[([^\]]*+)\] '
    rf'"({ESCAPED})" (\S++) (\S++)(?: {_QUOTED_OR_DASH} {_QUOTED_OR_DASH}(?!\S))?'
    # Any more fields, but not the time of a second line that has run into this one.
    rf"(?!.*\[\d\d/\w\w\w/\d{{4}}:){TRAILING}",
    (
        *("host", "client", "user", "time", "request", "status", "bytes"),
        *("referer", "user_agent", "trailing"),
    ),
)

_LOAD_BALANCER = (
    "$time_iso8601 $elb $client_and_port $backend $latency_stages $latency_stages $latency_stages "
    '$status $backend_status $received_bytes $bytes "$method $url $protocol" "$user_agent" '
    "$ssl_cipher $ssl_protocol"
)
_ENVOY = (
    '[$time_iso8601] "$request" $status $response_flags {}$bytes_received $bytes $latency_ms '
    '$upstream_service_time "$forwarded_for" "$user_agent" "$request_id" "$host" "$upstream_host"'
)
_ISTIO = (
    _ENVOY.format(
        '$response_code_details $connection_termination_details "$transport_failure_reason" '
    )
    + " $upstream_cluster $upstream_local_address $downstream_local_address $client_and_port"
)

TEXT_FORMATS = (
    _COMBINED,
    compile_format(f"$type {_LOAD_BALANCER}", "alb", may_go_on=True),
    compile_format(_LOAD_BALANCER, "elb", may_go_on=True),
    compile_format(_ISTIO, "istio", may_go_on=True),  # First, since the next would take it too.
    compile_format(_ENVOY.format(""), "envoy", may_go_on=True),
)
