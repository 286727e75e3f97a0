"""Review: selecting messages, reading review files, and estimating precision from audits."""

DEFAULT_COUNT = 100  # the number of open tasks that `push` and `export` aim for
