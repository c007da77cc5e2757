"""What a model is for and where it falls short, in its owner's words."""

from trustsql.catalog.audit import now
from trustsql.engines.engine import Engine
from trustsql.results import Row

PARTS = ("purpose", "limitations")


def read_description(engine: Engine, model: str, version: int | None) -> dict[str, Row]:
    """Each part that is written. A version's own words win over the model's."""
    stored = engine.select("_descriptions", model=model)
    return {
        row["part"]: row for scope in (None, version) for row in stored if row["version"] == scope
    }


def save_description(
    engine: Engine, model: str, version: int | None, part: str, text: str, actor: str
) -> None:
    """Empty text removes the part."""
    scope: Row = {"model": model, "version": version, "part": part}
    engine.delete("_descriptions", scope)
    if text:
        written = {"text": text, "written_by": actor, "written_at": now()}
        engine.insert("_descriptions", [scope | written])
