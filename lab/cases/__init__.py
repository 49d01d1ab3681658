"""Everyday Kubernetes troubles, played side by side on the lab's node. `python -m lab.cases --help` says how."""
