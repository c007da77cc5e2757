"""Numbers as a diagnosis's sentences have them."""

from trustsql.catalog.version import Target


def figure(value: float) -> str:
    """Three significant digits, or a large number in full."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e15 else f"{value:.3g}"


def percent(share: float) -> str:
    is_near_an_end = 0 < min(abs(share), abs(1 - share)) < 0.0095 or 0 < share < 0.0995
    return f"{share:.1%}" if is_near_an_end else f"{round(share, 2) + 0:.0%}"


def error_name(target: Target) -> str:
    if not target.labels:
        return "typical error (RMSE)"
    return "error (Brier score)" if target.has_scores else "error rate"


def error_figure(target: Target, loss: float) -> str:
    """A regression's is in the target's own units."""
    if not target.labels:
        return figure(max(loss, 0.0) ** 0.5)
    return figure(max(loss, 0.0)) if target.has_scores else percent(loss)
