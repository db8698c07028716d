"""Generated queries over data in disorder end with the rows that DuckDB gives."""

import pytest

from support.sql_queries import compare


@pytest.mark.parametrize("seed", range(20))
def test_a_query_gives_duckdbs_rows(seed, tmp_path):
    compare(seed, tmp_path)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(100, 108))
def test_crashes_do_not_change_the_rows(seed, tmp_path):
    compare(seed, tmp_path, crashes=2)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("seed", "key", "value"),
    [
        *((seed, "execution.native-tier", "always") for seed in range(200, 202)),
        *((seed, "state.backend.type", "rocksdb") for seed in range(300, 308)),
        *((seed, "table.exec.state.ttl", "1 h") for seed in range(500, 506)),
        *((seed, "parallelism.default", "2") for seed in range(400, 402)),
    ],
)
def test_nor_does_the_tier_the_backend_or_the_parallelism(seed, key, value, tmp_path):
    compare(seed, tmp_path, {key: value})


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(1000, 3000))
def test_further_seeds(seed, tmp_path):
    compare(seed, tmp_path, crashes=seed % 10 == 0)
