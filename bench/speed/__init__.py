"""How fast Inquest answers, through every interface: `python -m bench.speed`. It runs on Linux.

Each figure is taken from outside, on the installed command or the running operator, and counts only if the verdict
was right.
"""
