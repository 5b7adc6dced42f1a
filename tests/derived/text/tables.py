"""Synthetic tables with text, whose truth is known."""

GOOD = ["great", "lovely", "perfect", "superb", "comfortable", "charming", "sturdy", "elegant"]
BAD = ["awful", "broken", "flimsy", "useless", "ugly", "faulty", "noisy", "shabby"]
TOPICS = {
    "billing": ["invoice", "refund", "charge", "payment", "price", "receipt", "overdue", "tax"],
    "delivery": ["parcel", "courier", "late", "tracking", "depot", "van", "doorstep", "box"],
    "login": ["password", "locked", "reset", "browser", "token", "account", "portal", "code"],
}


def pick(words, key):
    """Return SQL that draws one of the words for row i."""
    return f"{words}[1 + floor({len(words)} * u(i, {key}))::INTEGER]"


def filler(key, count=4, size=300):
    """Return SQL for several made-up words that say nothing, out of `size` different ones."""
    number = f"floor({size} * u(i, {key} * 20 + k))::INTEGER"
    word = f"'zo' || translate({number}::VARCHAR, '0123456789', 'bdaeiklmno')"
    return f"array_to_string(list_transform(range({count}), lambda k: {word}), ' ')"


def reviews(rows=900, first=0, good=GOOD, bad=BAD):
    """Return a query of notes with three telling words, each of which agrees with `is_good` 9 times in 10."""
    telling = ", ".join(
        f"CASE WHEN is_good = (u(i, {key}) < 0.9) THEN {pick(good, key + 3)} ELSE {pick(bad, key + 3)} END"
        for key in (2, 3, 4)
    )
    return f"""SELECT i, is_good, concat_ws(' ', {filler(1, 2)}, {telling}, {filler(2)}) AS note
        FROM (SELECT i, u(i, 1) < 0.5 AS is_good FROM range({first}, {first + rows}) r(i))"""


def labelled_reviews(rows=900, first=0, **words):
    return f"SELECT note, if(is_good, 'yes', 'no') AS y FROM ({reviews(rows, first, **words)})"


def tickets(rows=900, first=0):
    """Return a query of notes in three classes. Two words name the class, and one is about anything."""
    anything = pick([word for words in TOPICS.values() for word in words], 4)
    cases = " ".join(
        f"WHEN '{name}' THEN {pick(words, 2)} || ' ' || {pick(words, 3)}" for name, words in TOPICS.items()
    )
    return f"""SELECT concat_ws(' ', {filler(1)}, CASE y {cases} END, {anything}) AS note, y
        FROM (SELECT i, {pick(list(TOPICS), 1)} AS y FROM range({first}, {first + rows}) r(i))"""


def text_scores(model):
    """Return the model's derivations of text, by the name of their column."""
    return {each.inputs[0].name: each for each in model.predictor.derivations if each.kind == "text"}
