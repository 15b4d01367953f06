"""From a config to running jobs: the plan, its estimate, and the job runner."""
