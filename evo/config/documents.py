"""Settings as people write them: YAML, dotted overrides, and plain words for what is wrong with them."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from evo.search.strategy import Strategy
from evo_core.errors import UserError, quoted, suggest

Document = dict[str, Any]

MAX_DEPTH = 50
MAX_SIZE = 1_000_000  # values and their characters, with each alias written out


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for pydantic to type, so that a column called `no` or `010` keeps its name."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, stream: bytes | str) -> None:
        super().__init__(stream)
        self._depth = 0
        self._extents: dict[int, tuple[int, int]] = {}  # each finished node's size and height

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        mark = self.peek_event().start_mark  # type: ignore[no-untyped-call]
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        node = super().compose_node(parent, index) if self._depth <= MAX_DEPTH else None
        self._depth -= 1
        if node is not None and not is_alias:
            self._extents[id(node)] = self._extent(node)
        # An alias of an unfinished node lies inside that node, without end.
        size, height = self._extents.get(id(node), (0, MAX_DEPTH + 1))
        if node is None or self._depth + height > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"it is nested more than {MAX_DEPTH} deep", problem_mark=mark)
        if size > MAX_SIZE:
            problem = f"with its aliases written out, it has more than {MAX_SIZE:,} values and characters"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        return node

    def _extent(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return 1 + len(node.value), 1
        children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes, heights = zip((0, 0), *(self._extents[id(child)] for child in children), strict=True)
        return 1 + sum(sizes), 1 + max(heights)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return node


def parse_yaml(content: bytes | str, where: str) -> Any:
    """What some YAML holds, with every scalar but null as text."""
    try:
        return yaml.load(content, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{where}{line} is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise UserError(f"{where} is not UTF-8 text. Save it as UTF-8.") from None


def parse_document(content: bytes, where: str) -> Document:
    """The settings in some YAML."""
    document = parse_yaml(content, where)
    if not isinstance(document, dict) or not all(isinstance(key, str) for key in document):
        raise UserError(f"{where} must hold settings, as lines of `key: value`.")
    return document


def read_document(path: Path) -> Document:
    """The settings in a YAML file."""
    try:
        return parse_document(path.read_bytes(), str(path))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def to_yaml(settings: BaseModel) -> bytes:
    """Settings as YAML, in UTF-8."""
    return yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True).encode()


def merged(*layers: Mapping[str, Any]) -> Document:
    """Documents as one. Later layers win, key by key; an empty section changes nothing."""
    result: Document = {}
    for layer in layers:
        for key, given in layer.items():
            is_section = isinstance(given, BaseModel) and not isinstance(given, Strategy)
            value = given.model_dump(exclude_unset=True) if is_section else given
            if isinstance(result.get(key), Mapping) and isinstance(value, Mapping | None):
                value = merged(result[key], value or {})
            result[key] = value
    return result


def from_dotted(settings: Mapping[str, Any]) -> Document:
    """`{"search.population": 50}` as a document."""
    layers = []
    for path, value in settings.items():
        by_column = re.fullmatch(r"(.*?\.(?:types|missing|structure|acts_on))\.(.+)", path)
        keys = [*by_column[1].split("."), by_column[2]] if by_column else path.split(".")
        if len(keys) > MAX_DEPTH:
            raise UserError(f"The setting {quoted(path)} is nested more than {MAX_DEPTH} deep.")
        for key in reversed(keys):
            value = {key: value}
        layers.append(value)
    return merged(*layers)


def from_assignments(assignments: Iterable[str]) -> Document:
    """The values of `--set` as a document."""
    settings = {}
    for assignment in assignments:
        path, equals, text = assignment.partition("=")
        if not equals or not path:
            raise UserError(f"--set takes dotted.key=value, not {assignment!r}.")
        is_yaml = text.startswith(("[", "{")) or text == "null"
        settings[path.strip()] = parse_yaml(text, f"--set {path}") if is_yaml else text
    return from_dotted(settings)


def explain(error: ValidationError, model: type[BaseModel], section: str = "") -> UserError:
    """Pydantic's complaints as one error in plain words."""
    sentences: dict[str, str] = {}
    for problem in error.errors():
        path = [str(part) for part in problem["loc"]]
        # Positions in a range and the names of a union's members would only confuse.
        key = ".".join([section] * bool(section) + [p for p in path if not p.isdigit() and "[" not in p])
        if problem["type"] == "extra_forbidden":
            sentence = f"There is no setting {key!r}. {_near(path, model)}"
        elif problem["type"] == "sentence":
            sentence = problem["msg"]
        elif problem["type"] == "missing":
            sentence = f"The setting {key!r} lacks a value."
        else:
            reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
            sentence = (
                f"{key or 'The config'} cannot be {problem['input']!r:.200}: {reason[0].lower()}{reason[1:]}."
            )
        sentences.setdefault(key, sentence)
    return UserError(" ".join(sentences.values()))


def _near(path: list[str], model: type[BaseModel]) -> str:
    for part in path[:-1]:
        if part in model.model_fields:
            model = _section(model.model_fields[part].annotation) or model
    for name, field in model.model_fields.items():
        if (inner := _section(type(field.default)) or _section(field.annotation)) and path[
            -1
        ] in inner.model_fields:
            return f"Did you mean '{name}.{path[-1]}'?"
    return suggest(path[-1], model.model_fields)


def _section(annotation: Any) -> type[BaseModel] | None:
    candidates = (annotation, *get_args(annotation))
    return next((c for c in candidates if isinstance(c, type) and issubclass(c, BaseModel)), None)
