"""The `Syntax` of each export engine, as its documentation promises. Add a line only after reading that engine's page on it."""

from indb.sqlgen.exports.syntax import Syntax

_ALIKE = "ABS EXP FLOOR GREATEST LEAST LENGTH LN LOWER MOD POWER SUBSTRING TRIM"
_COMMON = {
    **{name: f"{name}({{all}})" for name in _ALIKE.split()},
    "CHR": "CHR({0})",
    "CONCAT": "({0} || {1})",
    "TANH": "(1 - 2 / (EXP(2 * LEAST(GREATEST({0}, -20), 20)) + 1))",
}
_TYPES = {name: name for name in ("INTEGER", "BIGINT", "DOUBLE", "VARCHAR", "DATE")}

MYSQL = Syntax(
    functions={
        **_COMMON,
        "CONCAT": "CONCAT({0}, {1})",  # || means OR
        "LENGTH": "CHAR_LENGTH({0})",
        "exact text": "({0} COLLATE utf8mb4_bin)",
        "regular expression": "({0} REGEXP {1})",
        "lenient cast to DOUBLE": "({0} + 0e0)",
        "microseconds of a timestamp": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', {0})",
        "microseconds of a zoned timestamp": "(UNIX_TIMESTAMP({0}) * 1000000)",
        # TIME_TO_SEC keeps the fraction in MariaDB, but not in MySQL.
        "microseconds of a time": "(FLOOR(TIME_TO_SEC({0})) * 1000000 + MICROSECOND({0}))",
    },
    types={**_TYPES, "INTEGER": "SIGNED", "BIGINT": "SIGNED", "VARCHAR": "CHAR CHARACTER SET utf8mb4"},
    max_query_bytes=16_000_000,  # MariaDB's default max_allowed_packet
    max_name_bytes=64,
    max_steps=60,  # queries nest at most 63 deep
    quotes=("`", "`"),
    not_in_names=r"[\x00-\x1f\U00010000-\U0010ffff]| $",
    hex_string="_utf8mb4 X'{}'",
    fails_on_overflow=True,
    ignores_trailing_spaces=True,
)

BIGQUERY = Syntax(
    functions={
        **_COMMON,
        "TANH": "TANH({0})",
        "TRIM": "TRIM({0}, ' ')",  # by default it trims all white space
        "exact text": "COLLATE({0}, '')",
        "regular expression": "REGEXP_CONTAINS({0}, {1})",
        "lenient cast to DOUBLE": "SAFE_CAST({0} AS FLOAT64)",
        "microseconds of a timestamp": (
            "DATETIME_DIFF(CAST({0} AS DATETIME), DATETIME '1970-01-01 00:00:00', MICROSECOND)"
        ),
        "microseconds of a zoned timestamp": "UNIX_MICROS({0})",
        "microseconds of a time": "TIME_DIFF({0}, TIME '00:00:00', MICROSECOND)",
    },
    types={**_TYPES, "INTEGER": "INT64", "BIGINT": "INT64", "DOUBLE": "FLOAT64", "VARCHAR": "STRING"},
    max_query_bytes=1_000_000,
    max_name_bytes=300,
    max_columns=10_000,
    quotes=("`", "`"),
    not_in_names=r"[^\w &%=+:'<>#|-]",
    apostrophe=r"\'",
    backslash=r"\\",
    whole_match="^(?:{})$",
)

SNOWFLAKE = Syntax(
    functions={
        **_COMMON,
        "TANH": "TANH({0})",
        "exact text": "COLLATE({0}, '')",
        "regular expression": "REGEXP_LIKE({0}, {1})",
        "lenient cast to DOUBLE": "TRY_CAST({0} AS DOUBLE)",
        "microseconds of a timestamp": "DATE_PART(EPOCH_MICROSECOND, CAST({0} AS TIMESTAMP_NTZ))",
        "microseconds of a zoned timestamp": "DATE_PART(EPOCH_MICROSECOND, {0})",
        "microseconds of a time": "DATEDIFF(MICROSECOND, CAST('00:00:00' AS TIME), {0})",
    },
    types=_TYPES,
    max_name_bytes=255,
    double="CAST('{}' AS DOUBLE)",  # even with an exponent, a bare number is fixed-point
    backslash=r"\\",
    whole_match="{}",
)

REDSHIFT = Syntax(
    functions={
        **_COMMON,
        "EXP": "EXP(GREATEST({0}, -300))",  # underflow is an error in PostgreSQL, from which Redshift descends
        "exact text": "COLLATE({0}, 'case_sensitive')",
        "regular expression": "({0} ~ {1})",
        "lenient cast to DOUBLE": "CAST({0} AS DOUBLE PRECISION)",
        "microseconds of a timestamp": (
            "DATEDIFF(MICROSECOND, CAST('1970-01-01' AS TIMESTAMP), CAST({0} AS TIMESTAMP))"
        ),
        "microseconds of a zoned timestamp": (
            "DATEDIFF(MICROSECOND, CAST('1970-01-01' AS TIMESTAMP), {0} AT TIME ZONE 'UTC')"
        ),
        "microseconds of a time": "DATEDIFF(MICROSECOND, CAST('00:00:00' AS TIME), {0})",
    },
    types={**_TYPES, "DOUBLE": "DOUBLE PRECISION", "VARCHAR": "VARCHAR(65535)"},
    max_query_bytes=16_000_000,
    max_name_bytes=127,
    max_columns=1_600,
    fence="OFFSET",
    fails_on_overflow=True,
    double="CAST('{}' AS DOUBLE PRECISION)",
    backslash=None,
    whole_match="^({})$",
    ignores_trailing_spaces=True,
)

TRINO = Syntax(
    functions={
        **_COMMON,
        "TANH": "TANH({0})",
        "TRIM": "TRIM(BOTH ' ' FROM {0})",
        "exact text": "{0}",
        "regular expression": "REGEXP_LIKE({0}, {1})",
        "lenient cast to DOUBLE": "TRY_CAST({0} AS DOUBLE)",
        # Without a zone, TO_UNIXTIME would take the session's.
        "microseconds of a timestamp": (
            "ROUND(TO_UNIXTIME(WITH_TIMEZONE(CAST({0} AS TIMESTAMP(6)), 'UTC')) * 1e6)"
        ),
        "microseconds of a zoned timestamp": "ROUND(TO_UNIXTIME({0}) * 1e6)",
        "element of doubles": "ELEMENT_AT(CAST(JSON_PARSE({0}) AS ARRAY(DOUBLE)), {1})",
        "element of integers": "ELEMENT_AT(CAST(JSON_PARSE({0}) AS ARRAY(BIGINT)), {1})",
        # Trino merges a column that is mentioned only once back into the expression that mentions it.
        "moved part": "IF({0} IS NULL, NULL, {0})",
    },
    types=_TYPES,
    max_query_bytes=1_000_000,  # query.max-length
    max_name_bytes=255,
    max_expression_nodes=800,  # each expression becomes one Java method, of at most 64 KB of bytecode
)

CLICKHOUSE = Syntax(
    functions={
        **_COMMON,
        "CHR": "char({0})",
        "LENGTH": "CHAR_LENGTH({0})",
        "LOWER": "lowerUTF8({0})",
        "SUBSTRING": "substringUTF8({all})",
        "MOD": "({0} % {1})",
        "exact text": "{0}",
        "regular expression": "match({0}, {1})",
        "lenient cast to DOUBLE": "toFloat64OrNull({0})",
        # Every DateTime is an instant. Its text is the time on the clocks of its own zone.
        "microseconds of a timestamp": "toUnixTimestamp64Micro(toDateTime64(toString({0}), 6, 'UTC'))",
        "microseconds of a zoned timestamp": "toUnixTimestamp64Micro(toDateTime64({0}, 6, 'UTC'))",
        "element of doubles": "arrayElement(JSONExtract({0}, 'Array(Float64)'), {1})",
        "element of integers": "arrayElement(JSONExtract({0}, 'Array(Int64)'), {1})",
    },
    types={
        name: f"Nullable({own})"
        for name, own in zip(_TYPES, ["Int32", "Int64", "Float64", "String", "Date32"], strict=True)
    },
    max_query_bytes=262_144,  # max_query_size
    max_name_bytes=255,
    max_steps=90,  # max_subquery_depth is 100
    max_terms=15_000,  # max_ast_elements is 50,000, and an operator takes two
    not_in_names=r"[\x00-\x1f\\]",
    backslash=r"\\",
)

TSQL = Syntax(
    functions={
        **_COMMON,
        "CHR": "NCHAR({0})",
        "CONCAT": "({0} + {1})",  # CONCAT would skip NULL
        "LENGTH": "LEN({0})",  # which leaves out trailing spaces, but scoring trims first
        "LN": "LOG({0})",
        "MOD": "({0} % {1})",
        "exact text": "({0} COLLATE Latin1_General_100_BIN2)",
        "like a number": "({0} LIKE '%[0-9]%' AND {0} NOT LIKE '%[^-+.0-9eE]%')",
        "lenient cast to DOUBLE": "TRY_CAST({0} AS FLOAT)",
        "microseconds of a timestamp": (
            "DATEDIFF_BIG(MICROSECOND, CAST('1970-01-01' AS DATETIME2), CAST({0} AS DATETIME2))"
        ),
        "microseconds of a zoned timestamp": (
            "DATEDIFF_BIG(MICROSECOND, CAST('1970-01-01' AS DATETIME2), "
            "CAST(SWITCHOFFSET({0}, '+00:00') AS DATETIME2))"
        ),
        "microseconds of a time": "DATEDIFF_BIG(MICROSECOND, CAST('00:00:00' AS TIME), {0})",
    },
    types={**_TYPES, "DOUBLE": "FLOAT", "VARCHAR": "NVARCHAR(MAX)", "BOOLEAN": "BIT"},
    max_query_bytes=256_000_000,
    max_name_bytes=128,
    max_columns=4_096,
    max_terms=65_535,
    max_case_depth=10,
    fence="TOP",
    quotes=("[", "]"),
    not_in_names=r"[\x00-\x1f\U00010000-\U0010ffff]| $",
    string="N'{}'",
    double_range=(2.23e-308, 1.79e308),
    ignores_trailing_spaces=True,
    has_booleans=False,
)

SYNTAXES = {
    "mysql": MYSQL,
    "bigquery": BIGQUERY,
    "snowflake": SNOWFLAKE,
    "redshift": REDSHIFT,
    "trino": TRINO,
    "clickhouse": CLICKHOUSE,
    "tsql": TSQL,
}
