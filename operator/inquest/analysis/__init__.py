"""Pure functions from evidence to anomalies, findings and hypotheses. Nothing here talks to a server."""
