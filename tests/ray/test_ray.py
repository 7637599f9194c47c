"""The Ray example, on a local instance of its own. `make test-ray` runs this."""

import runpy
from pathlib import Path

import pytest
import ray
import rnnvm

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "ray" / "classify_waves.py"


@pytest.fixture
def local_ray(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20)
    yield
    ray.shutdown()


def test_workers_give_the_answers_of_one_process(local_ray):
    example = runpy.run_path(str(EXAMPLE))
    rows = example["classify"](300)
    assert sorted(row["id"] for row in rows) == list(range(300))
    context = rnnvm.compile(example["MODEL"]).context()
    for row in rows:
        assert row["guess"] == context(example["make_wave"](row)["wave"][None, :, None]).argmax()
    assert sum(row["guess"] == row["label"] for row in rows) > 270
