"""The config file: its schema, defaults and error messages."""
