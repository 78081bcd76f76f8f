"""The knowledge graph of the MCP memory server."""

from collections.abc import Iterator

from user_memory.core.records import Json
from user_memory.imports.items import Item, JSONFormat, Note, Skip, clean, label
from user_memory.imports.json_stream import Record


class MCPMemory(JSONFormat):
    """A note for each observation and each relation."""

    name = "mcp-memory"

    def recognises(self, value: Json, envelope: Json) -> bool:
        return value.get("type") in ("entity", "relation")

    def read(self, record: Record) -> Iterator[Item]:
        item = record.value
        if item["type"] == "relation":
            text = " ".join(_words(item[part]) for part in ("from", "relationType", "to"))
            yield Note(record.place, text)
        elif item["type"] == "entity":
            name, kind = _words(item["name"]), label(item.get("entityType"))
            facts = item.get("observations") or [kind]
            for fact in [facts] if isinstance(facts, str) else facts:
                # Facts about different entities must never be consolidated with each other.
                yield Note(
                    record.place, f"{name}: {clean(fact)}", details={"metadata": {"entity": name}}
                )
        else:
            yield Skip("lines that are neither entity nor relation")


def _words(name: str) -> str:
    return clean(name).replace("_", " ")
