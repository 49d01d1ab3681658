"""The second application: ordinary software under its own instrumentation, and the ways in which it breaks."""
