"""A shop in the shape of the OpenTelemetry Demo: its topology, its failure switches, and the program that plays it.

The live lab, the demo and the simulator all share these definitions. Only `scenarios` imports Inquest, so that the
rest runs in a pod with nothing but Python.
"""
