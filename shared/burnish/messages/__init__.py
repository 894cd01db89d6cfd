"""The wire schemas of all MQTT messages."""
