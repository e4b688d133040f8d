"""What the shipper and the Spark jobs must agree on."""

from datetime import timedelta

# Of a longer line the shipper sends one byte more than this, which makes it a dead letter.
MAX_LINE_BYTES = 64 * 1024

# A time further ahead of the shipper's clock is wrong, and must not move the watermark.
MAX_CLOCK_SKEW = timedelta(minutes=5)

# Where a JSON line may have its time. The first that is present counts.
TIME_KEYS = ("time", "timestamp", "@timestamp", "time_iso8601", "time_local", "ts", "msec")
