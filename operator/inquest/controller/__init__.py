"""The operator: a thin shell that stores alerts as Investigations, runs the agent on them and announces verdicts."""
