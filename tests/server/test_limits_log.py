import logging

from wirebroker.server.broker_logging import RateLimitFilter


def test_each_kind_of_line_has_ten_a_minute_and_the_rest_are_counted():
    flood_filter = RateLimitFilter()

    def shown(template, at_s):
        record = logging.makeLogRecord({"msg": template, "args": ("x",), "created": at_s})
        return record.getMessage() if flood_filter.filter(record) else None

    lines = [shown("bad %s", at_s) for at_s in range(25)]
    assert (
        lines == ["bad x"] * 9 + ["bad x (more like this are left out for a minute)"] + [None] * 15
    )
    assert shown("other %s", 30) == "other x"
    assert shown("bad %s", 60) == "bad x (15 more like this were left out)"
    assert shown("bad %s", 61) == "bad x"
