"""The `set_description` operation."""

from collections.abc import Iterator
from dataclasses import dataclass

from trustsql.catalog import audit
from trustsql.catalog.descriptions import PARTS, read_description, save_description
from trustsql.catalog.stored_versions import find_model, read_version
from trustsql.results import Result, Row, Table
from trustsql.session import Session


@dataclass(kw_only=True)
class Description(Result):
    model: str
    version: int | None
    purpose: str | None
    limitations: str | None

    def summary(self) -> Iterator[str | Table]:
        of_version = "" if self.version is None else f" version {self.version}"
        for part in PARTS:
            yield f"The {part} of '{self.model}'{of_version}: {getattr(self, part) or 'not given.'}"


def set_description(
    session: Session,
    model: str,
    *,
    purpose: str | None = None,
    limitations: str | None = None,
    version: int | None = None,
) -> Description:
    """Say what a model is for and where it falls short, for its validation document.

    Args:
        purpose: The decisions that it supports, and for whom. Empty text removes it.
        limitations: Where it should not be used, and its known weaknesses. Empty text removes them.
        version: Only for this version. By default, for each one that has no words of its own.
    """
    engine = session.engine
    find_model(engine, model)
    if version is not None:
        read_version(engine, model, version)
    given = dict(zip(PARTS, (purpose, limitations), strict=True))
    changes: Row = {part: text.strip() for part, text in given.items() if text is not None}
    if changes:
        with engine.transaction():
            for part, text in changes.items():
                save_description(engine, model, version, part, text, session.actor)
            audit.record(session, "ml.description.set", model, version=version, **changes)
    texts = {part: row["text"] for part, row in read_description(engine, model, version).items()}
    return Description(
        model=model,
        version=version,
        purpose=texts.get("purpose"),
        limitations=texts.get("limitations"),
    )
