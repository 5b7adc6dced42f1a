-- Support vector machines. docs/svm.md describes the columns. support_vectors holds copies of training rows.

CREATE TABLE machines (
    model TEXT, version INTEGER, class TEXT, kernel TEXT, gamma DOUBLE, c DOUBLE, loss TEXT, solver TEXT,
    converged BOOLEAN, intercept DOUBLE, support_vectors BIGINT, margin DOUBLE, leave_one_out_bound DOUBLE,
    objective DOUBLE
);

CREATE TABLE support_vectors (
    model TEXT, version INTEGER, vector INTEGER, role TEXT, actual TEXT, row_count BIGINT, coefficient DOUBLE,
    class_coefficients TEXT, features TEXT
);
