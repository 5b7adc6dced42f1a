"""Every algorithm learns from free text."""

from tests.derived.text.tables import reviews


def test_a_table_of_nothing_but_text_is_learned(subject):
    for name, first in (("t", 0), ("fresh", 600)):
        subject.lab.table(name, f"SELECT note, {subject.target('is_good')} AS y FROM ({reviews(600, first)})")
    model = subject.fit()
    assert subject.lab.db.model("m") == model
    subject.predict("fresh")
    assert subject.share_right() > 0.8
