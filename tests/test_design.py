import json
from pathlib import Path

import numpy as np
import pytest
from conftest import edgenas
from PIL import Image

from edgenas.predict.populations import Population
from edgenas.runs.verdicts import Entry, Source, judge_spaces
from edgenas.spaces.anynet import RegNet
from edgenas.spaces.catalogue import BENCHMARK_SPACES
from edgenas.spaces.space_file import SpaceFile


def judged(error_of, fresh_error_of):
    """Cost follows depth, which lowers the error too but is no merit at matched cost."""
    random = np.random.default_rng(0)

    def population(space, error_of):
        genes = np.array([space.sample(random) for _ in range(300)])
        values = [space.values(each) for each in genes]
        log_costs = np.log([each["depth"] for each in values]) + random.normal(0, 0.3, 300)
        return Population(
            genes, 40 - 6 * log_costs + [*map(error_of, values)] + random.normal(0, 1, 300), log_costs
        )

    entry = Entry("regnet", SpaceFile(space="regnet"), RegNet(), population(RegNet(), error_of))
    source = Source(
        [entry],
        lambda _, narrowed: [population(each, fresh_error_of) for each in (RegNet(), narrowed)],
        "",
        "",
    )
    return judge_spaces(source, 4, 0)[0]


def planted(values):
    return 4 * values["squeeze_excite"] + 4 * (values["group_width"] < 32)


def test_design_finds_what_matters_at_matched_cost():
    design = judged(planted, planted)
    assert design.constraints == {"squeeze_excite": [False], "group_width": [32, 64]}
    assert (design.shrink, design.trial.verdict) == (4, "better")
    assert design.trial.change_points[1] < -4 < design.trial.change_points[2] + 0.5
    assert {each.name: each.best_range for each in design.parameters}["group_width"] == [32, 64]


def test_constraints_that_fail_on_fresh_networks_are_not_written():
    design = judged(planted, lambda values: -planted(values))
    assert (design.trial.verdict, design.space_file) == ("worse", None)


def test_accel_nasbench_narrows_a_hundredfold_into_a_file_that_search_takes(shared_data):
    table = shared_data / "benchmarks" / "accel_nasbench.csv"
    found = edgenas(
        "design", "--benchmark", table, "--accuracy", "imagenet_top1_pct", "--out", "d", "--json"
    ).json
    assert found["shrink"] >= 100
    assert found["trial"]["verdict"] != "worse"
    assert Image.open("d/errors.png").width > 500
    options = ["--device", "jetson", "--space", "d/space.toml", "--evaluations", 128, "--json"]
    for model in edgenas("search", *options).json["front"]:
        values = BENCHMARK_SPACES["accel-efficientnet"].values(np.array(model["architecture"]["genes"]))
        assert all(values[key] in allowed for key, allowed in found["constraints"].items())
    assert json.loads(Path("d/design.json").read_text())["constraints"] == found["constraints"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([], "--data DIR"),
        (["--data", "digits", "--space", "mobilenet"], "from scratch"),
        (["--data", "digits", "--min-macs", "2M", "--max-macs", "1M"], "--min-macs must be below"),
    ],
)
def test_a_mistake_is_named(arguments, named, refusal):
    assert named in refusal("design", *arguments)
