"""The investigator's actions and the verifier, for other people's agents and for people: over MCP and in a shell."""
