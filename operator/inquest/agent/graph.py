"""The investigation, as one graph."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from inquest.agent import looking, proving, verdict
from inquest.agent.case import Case


class State(TypedDict):
    case: Case


@cache
def graph() -> CompiledStateGraph[State]:
    flow = StateGraph(State)

    def add(step: Callable[[Case], None]) -> str:
        flow.add_node(step.__name__, lambda state: step(state["case"]))
        return step.__name__

    cycle = [looking.triage, looking.gather, looking.consult, proving.hypothesise, proving.verify]
    steps = [add(step) for step in (looking.detect, *cycle)]
    for step, following in pairwise(steps):
        flow.add_edge(step, following)
    flow.add_edge(add(proving.widen), "triage")
    flow.add_edge(add(verdict.wait), END)
    flow.add_edge(add(verdict.finish), END)

    # A run that waited for fresh data comes back to the verifier, unless another process began it.
    flow.add_conditional_edges(START, lambda state: "verify" if state["case"].verifier else "detect")
    flow.add_conditional_edges("verify", lambda state: proving.decide(state["case"]))
    return flow.compile()
