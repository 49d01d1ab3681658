"""The investigation, as one graph. Every call runs it from the start, and a step that is done returns at once."""

from functools import cache
from itertools import pairwise

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from inquest.agent import investigate, prove, verdict
from inquest.agent.state import State

MEASURING = (investigate.read_state, investigate.detect, investigate.gather, investigate.measure, investigate.attribute)


@cache
def graph() -> CompiledStateGraph[State]:
    flow = StateGraph(State)
    line = (*MEASURING, prove.hypothesise, prove.verify)
    for step in (*line, prove.widen, prove.ask, verdict.wait, verdict.finish):
        flow.add_node(step.__name__, step)
    for name, following in pairwise([START, *(step.__name__ for step in line)]):
        flow.add_edge(name, following)
    flow.add_conditional_edges("verify", prove.decide)
    flow.add_edge("widen", "gather")
    flow.add_edge("ask", "hypothesise")
    flow.add_edge("wait", END)
    flow.add_edge("finish", END)
    return flow.compile()
