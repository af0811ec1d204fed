"""Label rules, applied to a catalog.

Missing is never benign. A row is `unscored` if a column that the rule reads is null or holds a
value outside its vocabulary, unless the rule itself tests that column with IS NULL. So is a row
that meets none of the rule's conditions, or several.
"""

import polars as pl

from curate.core.errors import InputError
from curate.releases.catalog import Catalog
from curate.releases.columns import OTHER
from curate.releases.expressions import compile_tree
from curate.releases.grammar import Node, parse
from curate.releases.spec import TableSpec

LABELS = ("toxic", "benign", "ambiguous", "unscored")


def label_rows(catalog: Catalog, rule: str | None = None) -> pl.Series:
    """Each row's label under a rule, or under the default one."""
    met = conditions_met(catalog, rule)
    labels = pl.coalesce(pl.when(label).then(pl.lit(label)) for label in met.columns)
    label = pl.when(pl.sum_horizontal(pl.all()) == 1).then(labels).otherwise(pl.lit("unscored"))
    return met.select(label.alias("label")).to_series()


def label_counts(catalog: Catalog) -> dict[str, dict[str, int]]:
    """For each rule, how many rows have each label."""
    counts = {}
    for rule in catalog.spec.rules:
        found = dict(label_rows(catalog, rule).value_counts().iter_rows())
        counts[rule] = {label: found.get(label, 0) for label in LABELS}
    return counts


def conditions_met(catalog: Catalog, rule: str | None = None) -> pl.DataFrame:
    """A flag per row and label, `unscored` included. A sound rule sets exactly one in each row."""
    table = catalog.spec
    name = table.rule_name(rule)
    if name is None:
        raise InputError(
            f"{catalog.dataset}'s table {catalog.table} has no label rule.", "Use a table that has."
        )
    trees = _trees(table, name)
    scored = _scored(table, trees)
    flags = {label: scored & compile_tree(tree) for label, tree in trees.items()}
    # Not knowing whether a row is toxic does not make it benign, so nulls are filled only after.
    flags.setdefault("benign", scored & ~pl.any_horizontal(*flags.values()))
    flags["unscored"] = ~scored
    named = [flags.get(label, pl.lit(False)).fill_null(False).alias(label) for label in LABELS]
    return catalog.frame.select(named)


def rule_inputs(table: TableSpec, rule: str) -> list[str]:
    """The catalog columns that a rule reads."""
    nodes = (node for tree in _trees(table, rule).values() for node in tree.walk())
    return list(dict.fromkeys(str(node.value) for node in nodes if node.op == "column"))


def _trees(table: TableSpec, rule: str) -> dict[str, Node]:
    conditions = table.rules[rule].conditions
    return {label: parse(sql, table.catalog_columns) for label, sql in conditions.items()}


def _scored(table: TableSpec, trees: dict[str, Node]) -> pl.Expr:
    nodes = [node for tree in trees.values() for node in tree.walk()]
    tested = {
        n.value for node in nodes if node.op == "IS NULL" for n in node.walk() if n.op == "column"
    }
    # Starting from a column gives even a rule of literals one flag per row.
    sound = [pl.col("position").is_not_null()]
    for name in {str(node.value) for node in nodes if node.op == "column"}:
        if name not in tested:
            sound.append(pl.col(name).is_not_null())
        if (values := table.catalog_columns[name].values) and OTHER not in values:
            sound.append(pl.col(name).ne_missing(OTHER))
    return pl.all_horizontal(sound)
