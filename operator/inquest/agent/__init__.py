"""The investigation itself: one graph, shared by the operator and the command line."""
