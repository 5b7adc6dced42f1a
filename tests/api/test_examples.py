"""The example in the manual's page on training from SQL."""

from tests.test_docs import blocks


def test_the_example_of_create_model_runs(lab):
    lab.db.demo()
    result = lab.db.sql(blocks("docs/reference/sql.md", "sql")[0][1])
    assert result.rows[0][0] > 0 and result.dropped == ["risk@1"]
