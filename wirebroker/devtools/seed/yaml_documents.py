"""YAML as a tree of nodes. Only what JSON would call a number or a boolean counts as one."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import yaml

from wirebroker.devtools.seed.documents import (
    JSON_LITERAL,
    MAX_DEPTH,
    TOO_DEEP,
    JsonLiteral,
    Node,
    at_line,
    error_at,
    valid_unicode,
)

_MAX_YAML_NODES = 1_000_000  # Aliases can make a small file stand for a vast one.


def parse_yaml(text: str, source: Path) -> Node:
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise error_at(at_line(source, line), f"this is not YAML ({cause})") from None
    except yaml.reader.ReaderError as error:
        where = at_line(source, text.count("\n", 0, error.position) + 1)
        raise error_at(where, f"this is not YAML ({error.reason})") from None
    except RecursionError:
        raise error_at(str(source), TOO_DEEP) from None
    if root is None:
        return Node(None, partial(at_line, source, 1))
    return _yaml_tree(root, source, count(), 0)


def _yaml_tree(node: yaml.Node, source: Path, made: Iterator[int], depth: int) -> Node:
    where = partial(at_line, source, node.start_mark.line + 1)
    if depth > MAX_DEPTH:
        raise error_at(where(), TOO_DEEP)
    if next(made) > _MAX_YAML_NODES:
        raise error_at(where(), f"its aliases make more than {_MAX_YAML_NODES} values")
    kind = node.tag.removeprefix("tag:yaml.org,2002:")
    if kind not in ("map", "seq", "str", "null", "bool", "int", "float", "timestamp", "value"):
        raise error_at(where(), f"the tag {node.tag} is not supported")
    child = partial(_yaml_tree, source=source, made=made, depth=depth + 1)
    if isinstance(node.value, str):
        text = valid_unicode(node.value, where)
        if kind == "bool" and text.lower() in ("true", "false"):
            return Node(JsonLiteral(text), where)
        # PyYAML takes 1e3 for a string, so only a string's length shows its quotes or its tag.
        is_plain = node.end_mark.index - node.start_mark.index == len(text) or kind != "str"
        is_bare = is_plain and JSON_LITERAL.fullmatch(text)
        return Node(None if kind == "null" else JsonLiteral(text) if is_bare else text, where)
    if kind == "seq":
        return Node([child(each) for each in node.value], where)
    merged: dict[str, Node] = {}
    own: dict[str, Node] = {}
    for key, value in node.value:
        at_key = partial(at_line, source, key.start_mark.line + 1)
        if key.tag.endswith(":merge"):
            for each in child(value).items():
                merged = each.entries("what << merges") | merged
        elif not isinstance(key.value, str):
            raise error_at(at_key(), "a key must be a single value")
        elif (name := valid_unicode(key.value, at_key)) in own:
            raise error_at(at_key(), f"{name[:100]!r} is given twice")
        else:
            own[name] = child(value)._replace(where=at_key)
    return Node(merged | own, where)
