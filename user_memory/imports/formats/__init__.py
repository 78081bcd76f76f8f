"""These modules have moved up, into `imports`."""
