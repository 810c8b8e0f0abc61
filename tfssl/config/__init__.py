"""Run configuration: its schema, the loading of what the user specified, and the resolution of defaults."""
