"""Inquest finds the root cause of an incident in Kubernetes, and proves it on data that it has not seen."""
