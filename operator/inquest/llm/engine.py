"""The process in which a stranger's SQL runs. It holds a copy of the tables and nothing else.

Three walls stand between a query and the machine. DuckDB's parser admits one SELECT, with only those table functions
that compute. DuckDB's locks shut off files, the network, extensions and settings. And the kernel caps memory, because
DuckDB's own limit does not count what a scalar function allocates.

It reads pickles from the process that started it, first the tables and then requests, and answers in lines of JSON.
"""

import json
import pickle
import resource
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import duckdb

QUERY_BYTES = 512 * 2**20
"""Enough to join a million spans to their parents."""
HEADROOM_BYTES = 256 * 2**20
"""What the process may use beyond DuckDB's limit, so that an ordinary query meets that limit and its clear message."""
TABLE_FUNCTIONS = frozenset({"range", "generate_series", "unnest", "json_each", "json_tree"})
"""The others read files, run SQL from a string, or change the session."""
LOCKS = {
    "threads": 1,
    "memory_limit": f"{QUERY_BYTES}B",
    "temp_directory": "",
    "TimeZone": "UTC",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "enable_external_access": False,
    "lock_configuration": True,
}
"""In the order in which they must be set."""


def _connect(tables: dict[str, Any], onset: float | None, views: dict[str, str]) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": 1})
    for name, table in tables.items():
        connection.register(name, table)
    for name, query in views.items():
        connection.execute(f"create temporary view {name} as {query}")
    connection.execute(f"create macro onset() as to_timestamp({'null' if onset is None else float(onset)})")
    for name, value in LOCKS.items():
        connection.execute(f"set {name} = {value!r}")
    return connection


def _cap_memory() -> None:
    """Only Linux says how much is in use, and only Linux enforces the cap."""
    if sys.platform == "linux":
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        cap = used + QUERY_BYTES + HEADROOM_BYTES
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending += node.values()
        elif isinstance(node, list):
            pending += node


def _admit(connection: duckdb.DuckDBPyConnection, query: str) -> None:
    [(text,)] = connection.execute("select json_serialize_sql(?)", [query]).fetchall()
    tree = json.loads(text)
    if tree.get("error_type") == "parser":
        raise ValueError(tree["error_message"])
    if len(tree.get("statements", ())) != 1:
        raise ValueError("Only a single SELECT is allowed.")
    for node in _nodes(tree):
        if node.get("type") == "TABLE_FUNCTION" and (name := node["function"]["function_name"]) not in TABLE_FUNCTIONS:
            raise ValueError(f"The table function {name} is not allowed.")


def _plain(value: object) -> str:
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, datetime) else str(value)


def _run(connection: duckdb.DuckDBPyConnection, query: str, rows: int, characters: int) -> dict[str, Any]:
    _admit(connection, query)
    result = connection.execute(query)
    columns = [column[0] for column in result.description]
    found = result.fetchmany(rows + 1)
    # Long values share the room, so that one object can be read whole and many lines at a glance.
    width = max(characters // max(min(len(found), rows), 1), min(characters // len(columns), 200))
    kept: list[list[Any]] = []
    for row in found[:rows]:
        if characters <= 0:
            break
        kept.append([_cell(value, width) for value in row])
        characters -= sum(len(str(cell)) for cell in kept[-1])
    return {"columns": columns, "rows": kept, "more": len(kept) < len(found)}


def _cell(value: object, width: int) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = _plain(value)
    return text if len(text) <= width else f"{text[:width]}…[{len(text) - width} more characters]"


def _serve() -> None:
    connection = _connect(*pickle.load(sys.stdin.buffer))
    _cap_memory()
    print("{}", flush=True)
    while True:
        try:
            answer = _run(connection, *pickle.load(sys.stdin.buffer))
        except EOFError:
            return
        except MemoryError:
            answer = {"error": "The query needs too much memory."}
        except (duckdb.Error, ValueError, OverflowError, RecursionError) as error:
            answer = {"error": str(error)[:600]}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve()
