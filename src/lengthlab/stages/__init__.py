"""The stages up to scoring: what each depends on, what it writes, and how."""
