"""Reading settings as people type them, and saying in one line what is wrong with them.

No message quotes a value: any of them may be a secret.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import yaml
from pydantic import BaseModel, JsonValue, ValidationError
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource

from inquest.errors import SettingsError

PREFIX, NESTING = "INQUEST_", "__"
FILE_VARIABLE = "INQUEST_CONFIG"
MAX_FILE = 1 << 20  # As much as a ConfigMap holds.
MAX_VALUES = 100_000  # YAML's aliases let a small file stand for billions of values.

# Kubernetes sets these in every pod of a namespace that has a Service named inquest or inquest-something.
_SERVICE_LINK = re.compile(r".*_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP))")

Root = TypeVar("Root", bound=BaseModel)
Keys = tuple[str | int, ...]


def read(root: type[Root], file: Path | None) -> Root:
    try:
        stated = _Speller(root, file).respelled(_parsed(file), root) if file else {}
    except RecursionError:
        raise SettingsError(f"{file}: nested too deeply") from None
    overrides = _Speller(root, None).respelled(_environment(root), root)
    try:
        return root.model_validate(_merged(stated, overrides))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        keys = first["loc"]
        source = None if _holds(overrides, keys) else file
        problem = re.sub(r"^(Value error, |Input |String |Value )", "", first["msg"])
        problem = "is required" if first["type"] == "missing" else problem
        raise SettingsError(f"{_name(keys, source)}: {problem}" if keys else problem) from None


def leaves(model: type[BaseModel], under: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], FieldInfo]]:
    """Every setting that is not itself a section, with the keys that lead to it."""
    for name, field in model.model_fields.items():
        if section := as_section(field.annotation):
            yield from leaves(section, (*under, name))
        else:
            yield (*under, name), field


def variable(keys: Keys) -> str:
    return PREFIX + NESTING.join(map(str, keys)).upper()


def dotted(keys: Keys) -> str:
    return ".".join(to_camel(key) if isinstance(key, str) and "_" in key else str(key) for key in keys)


def bare(annotation: Any) -> Any:
    """The type without its constraints, and without `| None`."""
    arguments = [argument for argument in get_args(annotation) if argument is not type(None)]
    if get_origin(annotation) is Annotated or (get_origin(annotation) in (Union, UnionType) and len(arguments) == 1):
        return bare(arguments[0])
    return annotation


def as_section(annotation: Any) -> type[BaseModel] | None:
    kind = bare(annotation)
    return kind if isinstance(kind, type) and issubclass(kind, BaseModel) else None


class _Quoted(str):
    """Text that stood in quotes, and so is no number even where any type is allowed."""


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the models to read, so that `token: 0123` and `cluster: no` stay what they say."""

    yaml_implicit_resolvers = {  # noqa: RUF012 - PyYAML's own class attribute
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> str:
        text = super().construct_scalar(node)
        return _Quoted(text) if getattr(node, "style", None) else text

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parsed(file: Path) -> Any:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_FILE + 1)
        if len(content) > MAX_FILE:
            raise SettingsError(f"{file}: larger than {MAX_FILE >> 20} MiB")
        documents = [document for document in yaml.load_all(content, _TextLoader) if document is not None]
    except OSError as error:
        raise SettingsError(f"{file}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # An alias or a tag in the message is really an unquoted value that begins with * or !.
        problem = re.sub(r"(alias|tag|handle) '.*", r"\1: put the value in quotes", error.problem or "")
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SettingsError(f"{file}{line}: not valid YAML: {problem}") from None
    except (yaml.YAMLError, ValueError):
        raise SettingsError(f"{file}: not YAML in UTF-8") from None
    if len(documents) > 1:
        raise SettingsError(f"{file}: holds {len(documents)} YAML documents, and should hold one")
    return documents[0] if documents else {}


def _environment(root: type[BaseModel]) -> dict[str, Any]:
    for name, value in os.environ.items():
        if name.startswith(PREFIX) and name != FILE_VARIABLE and not _SERVICE_LINK.match(f"{name}={value}"):
            keys = tuple(name.removeprefix(PREFIX).lower().split(NESTING))
            if not _exists(root, keys):
                raise _unknown(root, keys, None)

    class Environment(BaseSettings, root, enable_decoding=False, env_ignore_empty=True):  # type: ignore[misc,valid-type]
        pass

    return EnvSettingsSource(Environment, env_prefix=PREFIX, env_nested_delimiter=NESTING)()


def _exists(annotation: Any, keys: tuple[str, ...]) -> bool:
    kind, section = bare(annotation), as_section(annotation)
    if not keys or kind in (Any, JsonValue):
        return True
    if section:
        return keys[0] in section.model_fields and _exists(section.model_fields[keys[0]].annotation, keys[1:])
    return get_origin(kind) is dict and _exists(get_args(kind)[1], keys[1:])


class _Speller:
    """Gives each key its field's name, however it was cased, and refuses those that have none."""

    def __init__(self, root: type[BaseModel], file: Path | None) -> None:
        self._root, self._file, self._values = root, file, 0

    def respelled(self, value: Any, annotation: Any, keys: Keys = ()) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise SettingsError(f"{self._file}: more than {MAX_VALUES} values")
        kind, section = bare(annotation), as_section(annotation)
        container = get_origin(kind)
        if kind in (Any, JsonValue):
            return self._untyped(value, keys)
        if isinstance(value, str):
            value = self._decoded(value.strip(), dict if section else container, keys)
        if section:
            return self._section(value, section, keys)
        if container in (list, tuple, set, frozenset) and isinstance(value, list):
            return [self.respelled(item, get_args(kind)[0], (*keys, at)) for at, item in enumerate(value)]
        if container is dict and isinstance(value, dict):
            return {str(key): self.respelled(item, get_args(kind)[1], (*keys, key)) for key, item in value.items()}
        return value

    def _untyped(self, value: Any, keys: Keys) -> Any:
        if isinstance(value, dict | list):
            return self.respelled(value, dict[str, Any] if isinstance(value, dict) else list[Any], keys)
        if type(value) is str:
            with suppress(ValueError, RecursionError):
                return json.loads(value)
        return str(value) if isinstance(value, str) else value

    def _section(self, value: Any, section: type[BaseModel], keys: Keys) -> dict[str, Any]:
        if not isinstance(value, dict):
            first = "url" if "url" in section.model_fields else next(iter(section.model_fields))
            example = _name((*keys, first), self._file, short=True)
            raise SettingsError(f"{_name(keys, self._file)}: should be a section, with keys such as {example}")
        names = {_folded(name): name for name in section.model_fields}
        result = {}
        for key, item in value.items():
            if (name := names.get(_folded(str(key)))) is None:
                raise _unknown(self._root, (*keys, str(key)), self._file, section)
            if name in result:
                raise SettingsError(f"{_name((*keys, name), self._file)}: is given twice")
            if item is not None:
                result[name] = self.respelled(item, section.model_fields[name].annotation, (*keys, name))
        return result

    def _decoded(self, text: str, container: Any, keys: Keys) -> Any:
        """Text where a collection belongs is JSON or, for a list, values with commas between them."""
        if container in (list, tuple, set, frozenset, dict) and text.startswith(("[", "{")):
            try:
                return yaml.load(text, _TextLoader)
            except (yaml.YAMLError, ValueError, RecursionError):
                raise SettingsError(f"{_name(keys, self._file)}: is not valid JSON") from None
        if container in (list, tuple, set, frozenset):
            return [part for part in text.split(",") if part.strip()]
        return text


def _unknown(root: type[BaseModel], keys: Keys, file: Path | None, near: type[BaseModel] | None = None) -> Exception:
    *parents, key = keys
    typed = re.split(r"[:=]", str(key))[0][:64]  # A key with no space after its colon has swallowed its value.
    name = variable(keys) if file is None else f"{file}: " + ".".join([*map(dotted, zip(parents)), typed])
    known: list[Keys] = [*(leaf for leaf, _ in leaves(root)), *([("config",)] if file is None else [])]
    siblings = {each: (*parents, each) for each in near.model_fields} if near else {}
    if _folded(typed) in map(_folded, siblings):
        return SettingsError(f"{name}: needs a colon and a space before its value")
    misplaced = [
        each for each in known if _folded(str(each[-1])) == _folded(typed) and each[0] == (*parents, each[0])[0]
    ]
    nearest = (
        (misplaced[0] if len(misplaced) == 1 else None)
        or (None if "." in typed else _closest(typed, siblings))
        or _closest(dotted((*parents, typed)), {dotted(each): each for each in known})
    )
    if nearest is None:
        return SettingsError(
            f"{name}: no such setting; expected one of {', '.join(map(to_camel, (near or root).model_fields))}"
        )
    meant = f"{dotted(nearest[-1:])} under {dotted(nearest[:-1])}" if "." in typed else _name(nearest, file, short=True)
    return SettingsError(f"{name}: no such setting; did you mean {meant}?")


def _closest(typed: str, candidates: Mapping[str, Keys]) -> Keys | None:
    folded = {_folded(name): keys for name, keys in candidates.items()}
    return next((folded[name] for name in get_close_matches(_folded(typed), folded, n=1)), None)


def _name(keys: Keys, file: Path | None, *, short: bool = False) -> str:
    """The setting as its source spells it."""
    if file is None:
        return variable(keys)
    return dotted(keys) if short else f"{file}: {dotted(keys)}".removesuffix(": ")


def _folded(key: str) -> str:
    return re.sub(r"[-_. ]", "", key).lower()


def _merged(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    both = [key for key in above if isinstance(above[key], dict) and isinstance(below.get(key), dict)]
    return below | above | {key: _merged(below[key], above[key]) for key in both}


def _holds(values: Any, keys: Sequence[str | int]) -> bool:
    """Whether the values are the source of an error at these keys, which may lead past their end."""
    if not keys or not isinstance(values, dict):
        return True
    return keys[0] in values and _holds(values[keys[0]], keys[1:])
