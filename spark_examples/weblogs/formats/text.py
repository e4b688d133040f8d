"""The formats whose values are known by their place in the line."""

from spark_examples.weblogs.formats.log_format import ESCAPED, TRAILING, TextFormat, compile_format

_QUOTED_OR_DASH = rf'(?:"({ESCAPED})"|-)'

# What follows the site, in the common and combined formats and in those that add fields to them.
_COMBINED = (
    r"([!-~&&[^,]]++(?:, ?[^\s,]++)*+) "  # X-Forwarded-For lists proxies after the client.
    # A user may have spaces only after the usual dash, or any prefix would pass for these fields.
    # lighttpd has the site in place of that dash.
    r"(?:- |(?:([\w.-]+\.[A-Za-z]++(?::\d++)?+)|\S++) (?=\S++ \[))"
    r'([^\["]+|"") \[([^\]]*+)\] '
    rf'"({ESCAPED})" (\S++) (\S++)(?: {_QUOTED_OR_DASH} {_QUOTED_OR_DASH}(?!\S))?'
    # Any more fields, but not the time of a second line that has run into this one.
    rf"(?!.*\[\d\d/\w\w\w/\d{{4}}:){TRAILING}"
)
_COMBINED_VARIABLES = (
    *("client", "site", "user", "time", "request", "status", "bytes"),
    *("referer", "user_agent", "trailing"),
)
_SITE = r"(?:([^\s:]++:\d++|(?![\d.-]++ )[\w.-]++) )??"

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
    TextFormat("combined", _SITE + _COMBINED, ("site", *_COMBINED_VARIABLES)),
    # An address in front may be the site's, or a visitor's behind a proxy.
    TextFormat("combined", r"([\d.]++|-) " + _COMBINED, ("first_field", *_COMBINED_VARIABLES)),
    compile_format(f"$type {_LOAD_BALANCER}", "alb", may_go_on=True),
    compile_format(_LOAD_BALANCER, "elb", may_go_on=True),
    compile_format(_ISTIO, "istio", may_go_on=True),  # First, since the next would take it too.
    compile_format(_ENVOY.format(""), "envoy", may_go_on=True),
)
