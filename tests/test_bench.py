"""`edgenas bench`, on a small table made here and on the published ones."""

import csv
import gzip
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from conftest import edgenas

from edgenas.errors import UserError
from edgenas.runs.bench import compare_predictors, compare_strategies
from edgenas.runs.bench_table import BenchTable
from edgenas.search.names import STRATEGY_NAMES
from edgenas.spaces.nasbench201 import OPERATIONS, NasBench201

HEADER = [*NasBench201.columns, "top1", "other_top1", "board_ms", "a_zc_score"]


def made_up_rows(count=240):
    random = np.random.default_rng(0)
    rows = []
    for genes in random.permutation(list(product(range(5), repeat=6)))[:count]:
        top1 = 60 + genes.sum() + 4 * (genes[3] == 1) + random.normal(0, 0.2)
        numbers = [
            top1,
            random.uniform(50, 90),
            1 + genes.sum() * random.uniform(0.2, 0.4),
            random.normal(top1, 3),
        ]
        rows.append([*np.take(OPERATIONS, genes).tolist(), *(f"{number:.3f}" for number in numbers)])
    return rows


def save(rows, name="table.csv", header=HEADER, encoding="utf-8", **dialect):
    with Path(name).open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return Path(name)


def searched(path, *strategies, evaluations=16):
    return compare_strategies(path, "top1", "board_ms", evaluations, 1, strategies=strategies)


def test_the_command_reports_a_gap_that_its_rows_bear_out():
    rows = made_up_rows()
    rows[0][6] = ""
    options = ["--latency", "board_ms", "--evaluations", 30, "--seeds", 2, "--min-accuracy", 65, "--json"]
    result = edgenas(
        "bench", save(rows), "--accuracy", "top1", *options, "--strategy", "nsga2", "surrogate"
    ).json
    top1, latencies = np.array([[float(row[6] or 0), float(row[8])] for row in rows]).T

    def area(among):
        edges = np.sort(latencies[1:])
        heights = [top1[among][latencies[among] <= edge].max(initial=65) - 65 for edge in edges[:-1]]
        return np.diff(edges) @ heights

    gaps = [100 * (1 - area(paid) / area(range(1, len(rows)))) for paid in result["evaluated_rows"]]
    assert result["hypervolume_gap_pct"] == pytest.approx(np.mean(gaps))
    assert [len(set(paid) - {0}) for paid in result["evaluated_rows"]] == [30, 30]
    assert list(result["strategies"]) == ["nsga2", "surrogate", "random"]
    assert result["hypervolume_gap_pct"] < result["strategies"]["random"]["hypervolume_gap_pct"]["mean"] / 2
    assert (result["strategy"], result["incomplete_rows"]) == ("surrogate", 1)
    assert Path(result["plot"]).read_bytes().startswith(b"\x89PNG")


def test_the_command_ranks_predictors():
    outcome = edgenas("bench", save(made_up_rows()), "--accuracy", "top1", "--train", 60, "--seeds", 1)
    taus = {line.split()[0]: float(line.split()[1]) for line in outcome.stdout.splitlines()[3:12]}
    assert taus["ensemble"] > max(0.7, taus["zero-cost"], taus["paths"])


def test_a_predictor_never_sees_the_scores_that_it_is_tested_on():
    path = save(made_up_rows())
    assert abs(compare_predictors(path, "other_top1", 100, 2, ["ensemble"]).kendall_tau) < 0.15
    assert compare_predictors(path, "a_zc_score", 100, 1, ["forest"]).kendall_tau < 0.7


def test_a_strategy_reads_no_result_that_it_has_not_paid_for():
    rows = made_up_rows()
    first = searched(save(rows))
    assert list(first.strategies) == list(STRATEGY_NAMES)
    paid = {row for result in first.strategies.values() for row in result.evaluated_rows[0]}
    for number, row in enumerate(rows):
        row[6], row[7], row[9] = row[6] if number in paid else "99", "1", ""
    for name, result in searched(save(rows)).strategies.items():
        assert result.evaluated_rows == first.strategies[name].evaluated_rows


def test_paying_for_every_network_closes_the_gap_and_repeats_are_paid_once():
    rows = made_up_rows(25)
    result = searched(save(rows + rows[:5]), evaluations=25)
    assert (result.networks, result.repeated_rows) == (25, 5)
    for each in result.strategies.values():
        assert sorted(each.evaluated_rows[0]) == list(range(25))
        assert each.hypervolume_gap_pct.mean == 0


def test_a_table_gives_the_same_result_however_it_was_saved():
    rows = made_up_rows(60)
    plain = save(rows)
    packed = Path("table.csv.gz")
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    commas = [[field.replace(".", ",") for field in row] for row in rows]
    for path in (
        packed,
        save([*rows, [""] * len(HEADER)], "marked.csv", encoding="utf-8-sig", quoting=csv.QUOTE_ALL),
        save(commas, "german.csv", delimiter=";"),
        save([row[::-1] for row in rows], "tabs.csv", HEADER[::-1], delimiter="\t", lineterminator="\r"),
    ):
        assert searched(path, "nsga2").strategies == searched(plain, "nsga2").strategies


def with_field(column, text):
    rows = made_up_rows(20)
    rows[2][column] = text
    return save(rows)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda path: compare_predictors(path, "top", 8), "Did you mean 'top1'.*board_ms"),
        (lambda path: compare_predictors(path, "top1", 21), "--train must be from 2 to 18, not 21"),
        (lambda path: compare_predictors(path, "top1", 8, seeds=0), "--seeds"),
        (lambda path: compare_predictors(path, "top1", 8, predictors=["macs"]), "reads columns"),
        (lambda path: compare_predictors(path, "op_0_1", 8), "not a plain number"),
        (lambda path: compare_strategies(path, "top1", "board_ms", 8, 1, 99), "--min-accuracy must be"),
        (lambda path: searched(path, evaluations=21), "--evaluations must be from 1 to 20"),
        (lambda path: searched(path, "bayesian"), "Did you mean 'bayes'"),
        (lambda _: searched(Path("absent.csv")), "Cannot read the table"),
        (lambda _: searched(save([["1"]], header=["top1"])), "no table of a known kind"),
        (lambda _: searched(save([])), "None of the 0 rows"),
        (lambda _: searched(save(made_up_rows(20), encoding="utf-16")), "in UTF-8"),
        (lambda _: searched(with_field(0, "conv_7x7")), "Row 3 .* no network of nas-bench-201"),
        (lambda _: searched(with_field(6, "1,234")), "Row 3 .* '1,234' in top1"),
        (lambda _: searched(with_field(6, "250")), "no accuracy in percent"),
    ],
)
def test_bad_input_names_its_cause(attempt, message):
    with pytest.raises(UserError, match=message):
        attempt(save(made_up_rows(20), "good.csv"))


def test_the_two_forms_do_not_mix():
    assert (
        "--train N" in edgenas("bench", "t.csv", "--accuracy", "a", "--train", 8, "--evaluations", 8).refusal
    )


@pytest.mark.parametrize(("name", "prefix"), [("nasbench201.csv.gz", "cifar10_"), ("nasbench_macro.csv", "")])
def test_rebuilt_networks_have_the_published_sizes(shared_data, name, prefix):
    table = BenchTable(shared_data / "benchmarks" / name)
    networks = table.networks(np.random.default_rng(0).choice(len(table), 100))
    for size in ("params", "macs"):
        published = table.numbers(prefix + size)[networks.rows]
        assert [getattr(each, size) for each in networks.architectures] == published.tolist()


def test_the_macro_table_holds_3969_different_networks(shared_data):
    table = BenchTable(shared_data / "benchmarks" / "nasbench_macro.csv")
    assert len(table.networks(np.arange(len(table))).rows) == 3969
