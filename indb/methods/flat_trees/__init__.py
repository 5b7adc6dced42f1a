"""Binary trees stored as flat lists, and the SQL that finds a row's leaves and each column's contribution."""
