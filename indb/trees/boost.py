"""Gradient boosting with Newton steps. The running scores live in the work table.

That table has a copy of each row for every tree of a round: one for each class beyond two, and on a small
table as many again for a twin model that is denied some rows, to tell when to stop.
"""

from dataclasses import dataclass, replace

import numpy as np

from indb import expr as q
from indb.engines.dialect import Floats
from indb.expr import Expr
from indb.features.bins import MOST_BINS, code_column
from indb.features.rows import Rows
from indb.features.splitting import part_number
from indb.features.training import Training
from indb.trees.binary import BinaryFinder
from indb.trees.criteria import SQUARED, Newton
from indb.trees.ensemble import LARGE_TABLE, BoostPredictor, logistic
from indb.trees.forest import edge_bins
from indb.trees.grown import Grown
from indb.trees.options import BoostOptions
from indb.trees.packed import Packer
from indb.trees.planner import Plan, grow
from indb.trees.preparation import replicate, tally_for, work_table
from indb.trees.recount import growth_sample
from indb.trees.tally import Tally
from indb.trees.work import NODE, WorkTable

ENOUGH_ROWS = 750_000
"""Shared among a round's trees."""
ROWS_IN_A_ROUND = 150_000
"""Beyond this, each round counts a sample that favours the rows it predicts worst."""
LEAST_ROWS_TO_STOP_EARLY = 50
LEAST_PROGRESS = 1e-4
"""A loss must fall by this share of the first round's to count as lower."""
EXTRA_ROUNDS = 1.15
"""The model has a quarter more rows than its twin, so it can use more rounds."""

TREE, ACTUAL, SCORE, GIVEN, HELD, DRAW = map(q.column, ("tree", "actual", "score", "given", "held", "draw"))


def fit_boost(training: Training, options: BoostOptions) -> BoostPredictor:
    classes = len(training.target.labels)
    outputs = classes if classes > 2 else 1
    rows, others = growth_sample(training, max(ENOUGH_ROWS // outputs, 50_000), options.sample_rows)
    if others:
        training.notes.append(
            f"The trees grew on a sample of about {rows.count:,} rows; --sample-rows 0 uses all."
        )
    is_large = training.rows.count >= LARGE_TABLE
    rate = options.learning_rate or (0.25 if is_large else 0.1)
    stops_early = not options.no_early_stopping and rows.count >= LEAST_ROWS_TO_STOP_EARLY
    scores = _Scores.start(
        training,
        rows,
        outputs,
        held_share=stops_early * (0.1 if is_large else 0.2),
        twin=stops_early and not is_large,
    )

    criterion = Newton(SQUARED.distance, penalty=options.l2, chance=1.0 if classes else None)
    min_leaf = options.min_leaf or int(np.clip(rows.count // 15, 1, 50 if is_large else 10))
    generator, width = np.random.default_rng(abs(rows.seed)), len(training.features)
    tried = np.arange(width) < max(min(width, 2), round(options.feature_share * width))
    plan = Plan(
        BinaryFinder(criterion, min_leaf),
        options.max_depth,
        max(options.min_split or 0, 2 * min_leaf),
        # One sample of the columns serves a whole level, so that the others need not be read.
        features=lambda _: generator.permutation(tried),
        ends_in_leaves=True,
    )
    rounds: list[tuple[Grown, Floats]] = []
    best, least, first = 0, np.inf, scores.loss
    while len(rounds) < options.trees and not (stops_early and len(rounds) - best >= 2 / rate):
        grown = grow(scores.work, replace(plan, stage=f"Boosting round {len(rounds) + 1}"))
        steps = rate * criterion.step(grown.stats)
        if classes:  # where the curvature vanishes, a Newton step is unbounded
            steps = np.clip(steps, -2, 2)
        rounds.append((grown, steps))
        scores.advance(steps)
        if scores.loss < least - LEAST_PROGRESS * first:
            best, least = len(rounds), scores.loss
    if stops_early:
        del rounds[best if is_large else round(best * EXTRA_ROUNDS) :]
        ending = (
            "was still improving; --trees allows more"
            if len(rounds) == options.trees
            else "stopped improving"
        )
        training.notes.append(f"Kept {len(rounds)} rounds, when the loss on held-back rows {ending}.")

    packer = Packer(scores.work.layout)
    for grown, steps in rounds:
        packer.add(grown, outputs, steps[None])
    packed, gains = packer.finished()
    return BoostPredictor(
        target=training.target,
        features=training.features,
        trees=packed,
        gains=gains,
        base=scores.base,
        large_tables=is_large,
    )


@dataclass
class _Scores:
    """The work table, ready for the next round."""

    work: WorkTable
    classifies: bool
    base: list[float]
    loss: float = 0.0
    """On the held rows."""
    residual: float = 0.0
    """The mean size of the residuals."""
    rounds: int = 0

    @classmethod
    def start(cls, training: Training, rows: Rows, outputs: int, held_share: float, twin: bool) -> "_Scores":
        engine, classifies = training.engine, training.target.is_classes
        part = (
            part_number(rows, training.target, [1 - held_share, held_share], "stopping") if held_share else 0
        )
        extras = {"part": q.cast(part, "INTEGER"), DRAW.name: rows.draw("boosting")}
        once = work_table(training, rows, edge_bins(training, MOST_BINS), tally_for(training), extras)
        tally, totals = once.tally, once.totals(1)
        means = tally.means(totals)[-outputs:, 0]
        if classifies:
            means = np.clip(means, 1e-6, 1 - 1e-6)
            means = np.log(means / (1 - means))
        y, output = q.column("y"), q.mod(TREE, outputs)
        mean_weight = float(tally.weights(totals)[0] / totals[0, 0])
        columns = {
            ACTUAL.name: q.cast(
                q.when(q.eq(y, output if outputs > 1 else 1), 1, 0) if classifies else y, "DOUBLE"
            ),
            SCORE.name: engine.dialect.lookup(output, means.tolist()),
            GIVEN.name: q.cast(1.0 if tally.weight is None else q.div(tally.weight, mean_weight), "DOUBLE"),
            HELD.name: q.when(q.ge(TREE, outputs * twin), q.column("part"), 0),
            TREE.name: TREE,
        }
        work = replicate(once, range(outputs * (1 + twin)), columns)
        engine.discard(once.table)
        work.tally = Tally(0, q.column("weight"), squares=tally.squares and not classifies)
        work.holds_rows_back = True
        scores = cls(work, classifies, (means + tally.offset).tolist())
        scores._rewrite(SCORE)
        return scores

    def advance(self, steps: Floats) -> None:
        """Add each row's step, which its leaf gives."""
        leaf = q.when(q.lt(NODE, 0), q.sub(-1, NODE), NODE)
        self.rounds += 1
        self._rewrite(q.add(SCORE, self.work.engine.dialect.lookup(leaf, steps.tolist())))

    def _rewrite(self, score: Expr) -> None:
        """With these scores, give each row its Newton step as target and its curvature as weight."""
        work, engine = self.work, self.work.engine
        kept = [
            *(q.column(code_column(at)) for at in range(len(work.layout.features))),
            TREE,
            ACTUAL,
            GIVEN,
            HELD,
            DRAW,
        ]
        fitted, chance = q.column("fitted"), q.column("chance")
        once = engine.dialect.computed_once
        query = once(q.select([*kept, q.named(score, SCORE.name)], work.table))
        query = once(
            q.select([q.star(), q.named(logistic(SCORE) if self.classifies else SCORE, fitted.name)], query)
        )
        residual = q.sub(ACTUAL, fitted)
        curvature = q.greatest(q.mul(fitted, q.sub(1.0, fitted)), 1e-9) if self.classifies else q.literal(1.0)
        weight, is_counted = q.mul(GIVEN, curvature), q.eq(HELD, 0)
        share = max(ROWS_IN_A_ROUND / work.rows, 0.2 if len(self.base) == 1 else 0.1)
        if share < 1:
            # Rows are drawn in proportion to their residuals, and weighted to keep every sum unbiased.
            favoured = (
                q.add(0.25, q.mul(q.call("ABS", residual), 0.75 / self.residual)) if self.residual else 1.0
            )
            query = once(
                q.select([q.star(), q.named(q.least(q.mul(favoured, share), 1.0), chance.name)], query)
            )
            weight = q.div(weight, chance)
            is_counted = q.all_of([is_counted, q.lt(engine.uniform(DRAW, self.rounds), chance)])
        node = q.cast(q.when(is_counted, TREE, q.sub(-1, TREE)), "INTEGER")
        made = {"y": q.div(residual, curvature), "weight": weight, NODE.name: node}
        earlier = work.table
        work.table = engine.work_table(
            q.select([*kept, SCORE, fitted, *(q.named(v, name) for name, v in made.items())], query)
        )
        engine.discard(earlier)

        missed = q.call("ABS", residual)
        loss = (
            q.sub(0.0, q.call("LN", q.greatest(q.sub(1.0, missed), 1e-15)))
            if self.classifies
            else q.mul(residual, residual)
        )
        sums = [q.sum_of(q.when(q.eq(HELD, 1), q.mul(GIVEN, loss), 0.0)), q.call("AVG", missed)]
        # Rounded, so that the order of a sum cannot change which rows are drawn.
        self.loss, self.residual = (
            float(f"{each:.7g}") for each in engine.rows(q.select(sums, work.table))[0]
        )
