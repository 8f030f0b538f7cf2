"""Times on the wire and in logs are epoch milliseconds."""

HOURS = 24
HOUR_MS = 3_600_000
DAY_MS = HOURS * HOUR_MS
