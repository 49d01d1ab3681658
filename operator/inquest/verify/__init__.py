"""The verifier: code that tests a hypothesis on data that its proposer never saw.

It shares the functions that measure, and never a proposer's ranking or vetoes.
"""
