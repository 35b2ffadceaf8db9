problem_format_version: 2025-09
name: Sum
type: scoring
limits:
  memory: 256
