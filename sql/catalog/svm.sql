-- Support vector machines. docs/reference/catalog.md describes the columns.

CREATE TABLE machines (
    model TEXT, version INTEGER, class TEXT, kernel TEXT, gamma DOUBLE, c DOUBLE, loss TEXT, solver TEXT,
    converged BOOLEAN, intercept DOUBLE, support_vectors BIGINT, margin DOUBLE, leave_one_out_bound DOUBLE,
    objective DOUBLE
);

-- These are copies of training rows, so each version has its own table, support_vectors_<model>@<version>.
CREATE TABLE support_vectors (
    vector INTEGER, role TEXT, actual TEXT, row_count BIGINT, coefficient DOUBLE, class_coefficients TEXT,
    features TEXT
);
