"""Keeps an appended table's effects comparable, or says clearly that they are not."""

from trustsql.catalog.run_effects import EffectScale, read_effect_scales
from trustsql.catalog.run_rows import read_run_rows
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.models.effect_basis import EffectBasis
from trustsql.scoring.output import OutputTable

_MIXED = (
    "The method, units or direction of the effects differ between this table's runs: join"
    " trust.runs on run_id, and compare only effects with the same method, units and toward."
)


def continued_method(engine: Engine, version: Version, output: OutputTable) -> str | None:
    """The method of the table's earlier runs, if this version would choose another by itself.

    SHAP is never continued, since it is too slow for a version whose default it is not.
    """
    methods = {scale.method for scale in _scales(engine, output)}
    if version.reasons.method or len(methods) != 1 or methods & {"shap", version.default_method}:
        return None
    (method,) = methods
    output.notes.append(
        f"The reasons use the method '{method}', as the earlier rows of '{output.table}' do. In a"
        f" new table, or with `method`, {version} gives '{version.default_method}'."
    )
    return method


def describe_effects(engine: Engine, output: OutputTable, basis: EffectBasis | None) -> str | None:
    """What the columns' comments should say of the effects, or None if they are to stay.

    It warns if the table will hold effects on several scales.
    """
    scale = basis and basis.scale
    about = f"Effects are {basis.scale}. {basis.direction}" if basis else ""
    others = [each for each in _scales(engine, output) if each != scale] if output.exists else []
    if others and scale:
        output.warnings.append(
            f"'{output.table}' now holds effects that cannot be compared. This run's are {scale},"
            f" and earlier ones are {others[-1]}. Join trust.runs on run_id to tell them apart, or"
            " score into a new table."
        )
        about = _MIXED
    if not output.exists or (scale and not output.table.in_spark):  # Spark's are set only once
        return about
    return None


def _scales(engine: Engine, output: OutputTable) -> list[EffectScale]:
    runs = read_run_rows(engine, output=output.table) if output.earlier_columns else []
    return read_effect_scales(engine, [run.run_id for run in runs])
