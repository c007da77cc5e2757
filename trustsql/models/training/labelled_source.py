"""Opens the rows to learn from, so that a file's reader loses none of their labels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from trustsql.engines.engine import Engine
from trustsql.sources.files import FileRelation
from trustsql.sources.opening import Source, open_source
from trustsql.sources.relation import Relation


@contextmanager
def open_labelled(
    engine: Engine, source: Source, target: str, exact: Sequence[str] = ()
) -> Iterator[Relation]:
    """Open a source. In a file, keep `exact` as text, and a target that has the class 'None'.

    The file is opened again with the option #text, which is stored with the version, so that
    whatever reads it later gets the same rows.
    """
    with open_source(engine, source) as rows:
        if not isinstance(rows, FileRelation) or not rows.file.is_tabular_text:
            yield rows
            return
        texts = [name for name in rows.among(exact) if name not in rows.file.text]
        texts += [name for name in rows.among([target]) if name in rows.with_none_class]
        if not texts:
            yield rows
            return
    with open_source(engine, rows.file.with_text(texts)) as reopened:
        yield reopened
