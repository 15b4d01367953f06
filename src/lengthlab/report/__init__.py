"""The drawing, tables and pages that all studies share."""
