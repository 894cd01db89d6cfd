"""Persistence: the journal and all SQL, the image store and the InfluxDB client."""
