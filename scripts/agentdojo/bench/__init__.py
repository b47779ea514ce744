"""AgentDojo against the real gateway. docs/benchmarks.md has the method."""
