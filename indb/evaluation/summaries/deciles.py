"""The rows in tenths, from the highest score down, with what was predicted and what happened in each."""

from collections.abc import Sequence

from indb.core.sections import Cell, Section, Verbatim, aligned, figure, percent
from indb.data.columns.levels import shown_levels
from indb.evaluation.results import CALIBRATION_BINS, Decile, Evaluation
from indb.evaluation.scored import ACTUAL, PREDICTED, ScoredRows
from indb.evaluation.summaries.describe import measured_rows, size_cell
from indb.sqlgen import expr as q


def measure_deciles(scored: ScoredRows) -> list[Decile]:
    """Measure the deciles of a regression. A classifier's come from its curve."""
    score, size, total, tenth = map(q.column, ("score", "size", "total", "tenth"))
    actual = scored.weighed(q.cast(ACTUAL, "DOUBLE"))
    values = {score.name: PREDICTED, size.name: scored.weight, total.name: actual}
    rows = q.select((q.named(q.cast(each, "DOUBLE"), name) for name, each in values.items()), scored.source)
    sums = (q.named(q.sum_of(each), each.name) for each in (size, total))
    ties = q.select([score, *sums], rows, group_by=[score])
    # Equal predictions go together, into the tenth where their middle lies.
    middle = q.sub(q.over(q.sum_of(size), order_by=[q.descending(score)]), q.mul(size, 0.5))
    index = q.floor(q.mul(q.div(middle, q.over(q.sum_of(size))), CALIBRATION_BINS))
    ranked = q.select([score, size, total, q.named(q.least(index, CALIBRATION_BINS - 1), tenth.name)], ties)
    figures = [q.sum_of(size), q.min_of(score), q.sum_of(q.mul(size, score)), q.sum_of(total)]
    found = sorted(scored.engine.rows(q.select([tenth, *figures], ranked, group_by=[tenth])))
    return [
        Decile(int(number) + 1, weight, low, predicted / weight, actual / weight)
        for number, weight, low, predicted, actual in found
    ]


def decile_table(evaluation: Evaluation) -> list[Decile]:
    return evaluation.curve.deciles() if evaluation.curve else evaluation.deciles


def deciles_section(evaluation: Evaluation, table: Sequence[Decile]) -> Section:
    curve = evaluation.curve
    header = ["decile", "rows", "prediction from", "predicted mean", "actual mean"]
    if curve:
        scores = ["probability from", "predicted rate"] if curve.score_sums else ["score from"]
        header[2:] = [*scores, "event rate", "lift", "events so far"]
    rows: list[list[Cell]] = []
    for each, lowest in zip(table, aligned([each.lowest for each in table]), strict=True):
        means = [mean for mean in (each.predicted, each.actual) if mean is not None]
        texts = [(percent if curve else figure)(mean) for mean in means]
        if each.lift is not None and each.recall is not None:
            texts += [f"{each.lift:.2f}", percent(each.recall)]
        rows.append([each.decile, size_cell(each.rows), lowest, *map(Verbatim, texts)])
    lines = ["Decile 1 holds the tenth of the rows that score highest."]
    if curve:
        lines[0] += f" An event is a row of class {shown_levels([curve.label])[0]}."
    if len(table) < CALIBRATION_BINS:
        lines[0] += " Rows of equal score stay together, so some deciles are larger and others absent."
    return Section(f"Deciles, on {measured_rows(evaluation)}", lines, header, rows)
