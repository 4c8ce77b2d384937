"""Names the values inside a JSON row by dotted paths, alike for cases, recordings and exports."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from evalkit.suite.values import as_list, as_text, fold

# What a helpdesk shows for an object such as a tag, a choice or a person.
_SHOWN = ("name", "displayName", "value", "tag")


def paths(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every value with its path, objects included, each before what it holds.

    In a list of custom fields, each goes by its name or id: `custom_fields.360001`. In any other list of objects,
    a key gives the list of its values: `tags.name`.
    """
    for key, value in row.items():
        yield prefix + key, value
        if isinstance(value, dict) and not is_rich_text(value):
            yield from paths(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            yield from paths(_custom_fields(value) or _by_key(value), f"{prefix}{key}.")


def is_rich_text(value: Any) -> bool:
    """Jira's, in the Atlassian Document Format."""
    return isinstance(value, dict) and value.get("type") == "doc"


def _custom_fields(items: list[dict[str, Any]]) -> dict[str, Any]:
    # An item with `self` is one of the chosen options of a Jira field, not a field.
    if not all("value" in item and item.keys() & {"id", "name"} and "self" not in item for item in items):
        return {}
    # For a drop-down, Help Scout's `value` is the option's id and `text` its label.
    return {as_text(item.get("name") or item.get("id")): item.get("text") or item["value"] for item in items}


def _by_key(items: list[dict[str, Any]]) -> dict[str, list[Any]]:
    values = defaultdict(list)
    for item in items:
        for key, value in item.items():
            values[key] += [] if value is None else as_list(value)
    return values


def shown(value: Any) -> Any:
    """The name of a tag, a choice or a person, or the names of a list of them. Any other value is as it was."""
    if isinstance(value, list):
        return [shown(item) for item in value]
    if not isinstance(value, dict):
        return value
    if as_text(value.get("type")).endswith(".list"):  # Intercom wraps each list so
        return shown(next((item for item in value.values() if isinstance(item, list)), []))
    return next((value[key] for key in _SHOWN if isinstance(value.get(key), str)), value)


def with_paths(row: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """The row, and a cell for each of these folded paths that it has. A key that is spelt with dots comes first."""
    missing = set(names).difference(map(fold, row))
    return row | {path: value for path, value in paths(row) if fold(path) in missing} if missing else row
