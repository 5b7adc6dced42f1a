"""How a summary tells of the columns that were left out."""


def test_many_columns_with_one_reason_are_counted_and_the_others_named(lab):
    constants = ", ".join(f"1 AS same{number}" for number in range(60))
    model = lab.fit(rows=f"SELECT i AS id, u(i, 1) AS x, x > 0.5 AS y, {constants} FROM range(200) r(i)")
    for text in (str(model), str(lab.db.show("m"))):
        assert "Left out: 60 columns (" in text and " id (" in text and "same7" not in text
    assert "same7" in [each.name for each in model.left_out]
