"""Database statements without their values, so that equal statements group together and no user's data is kept."""

import re

MAX_STATEMENT = 1000  # Characters.
_COMMANDS = ("redis", "valkey", "memcached")
_DOCUMENTS = ("mongodb", "elasticsearch", "opensearch", "couchdb", "dynamodb", "aws.dynamodb")
_DOUBLE_QUOTES_TEXT = ("mysql", "mariadb", "sqlite")

# A literal that the instrumentation cut short has no closing quote, and ends with the statement.
_SINGLE = r"'(?:[^'\\]|\\.?|'')*(?:'|$)"
_STANDARD = r"\b[eE]" + _SINGLE + r"|'(?:[^']|'')*(?:'|$)|\$(?P<tag>[A-Za-z_]*)\$.*?(?:\$(?P=tag)\$|$)"
_DOUBLE = r'"(?:[^"\\]|\\.?)*(?:"|$)'
_NUMBER = r"(?<![\w$:@])(?:[0-9a-fA-F]{8}-[0-9a-fA-F-]{27}|0x[0-9a-fA-F]+|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)\b"
_COMMENT = r"(?P<comment>/\*.*?(?:\*/|$)|--[^\n]*)"
_SQL = re.compile(rf'(?P<name>"[^"]*")|{_COMMENT}|{_STANDARD}|{_NUMBER}', re.DOTALL)
_MYSQL = re.compile(rf"(?P<name>`[^`]*`)|{_COMMENT}|{_SINGLE}|{_DOUBLE}|{_NUMBER}", re.DOTALL)
_DOCUMENT = re.compile(rf"""(?P<name>["'][\w$.]*["']\s*:)|{_SINGLE}|{_DOUBLE}|{_NUMBER}""", re.DOTALL)
_VALUE = r"(?:\?|\$\d+|%s|%\(\w+\)s)"
_LIST = re.compile(rf"(?i)(\bin ?)\( ?{_VALUE}(?: ?, ?{_VALUE})* ?\)")
_ROWS = re.compile(r"(\([?, ]+\))(?: ?, ?\([?, ]+\))+")


def without_values(statement: str, system: str | None) -> str:
    statement = statement[: 4 * MAX_STATEMENT]
    if system in _COMMANDS:
        command, *arguments = statement.split(None, 1) or [""]
        return f"{command[:40]} ?" if arguments else command[:40]
    literals = _DOCUMENT if system in _DOCUMENTS else _MYSQL if system in _DOUBLE_QUOTES_TEXT else _SQL
    masked = " ".join(literals.sub(_mask, statement).split())
    return _ROWS.sub(r"\1", _LIST.sub(r"\1(?)", masked))[:MAX_STATEMENT]


def _mask(found: re.Match[str]) -> str:
    return found[0] if found.lastgroup == "name" else " " if found.lastgroup == "comment" else "?"
