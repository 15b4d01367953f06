"""The stages after scoring, which need the studies: the tables, the figures and the report."""
