"""What the shipper and the Spark jobs must agree on."""

from datetime import timedelta

# Of a longer line the shipper sends one byte more than this, which makes it a dead letter.
MAX_LINE_BYTES = 64 * 1024

# A time further ahead of the shipper's clock is wrong, and must not move the watermark.
MAX_CLOCK_SKEW = timedelta(minutes=5)

# The record headers: a line's number in its file, and the names on the #Fields line above it.
LINE_NUMBER_HEADER, W3C_FIELDS_HEADER = "line", "fields"

# Dead letters for these reasons are counted, but are no rejects.
BLANK, COMMENT = "blank line", "comment"
MAX_REJECT_SHARE = 0.1  # Of the other lines.
