"""The service loop, the message buses and the array transport."""
