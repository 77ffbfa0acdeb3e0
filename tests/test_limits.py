"""The memory that a container leaves, read from made-up control groups."""

import psutil
import pytest

import bayeslin as bl
from bayeslin import limits

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="Only Linux has control groups.")
MB = 10**6
VERSION_2 = {
    "memory.max": 100 * MB,
    "memory.current": 90 * MB,
    "memory.stat": f"anon {60 * MB}\nactive_file {10 * MB}\ninactive_file {20 * MB}",
}
VERSION_1 = {
    "memory.limit_in_bytes": 100 * MB,
    "memory.usage_in_bytes": 90 * MB,
    "memory.stat": f"total_active_file {10 * MB}\ntotal_inactive_file {20 * MB}",
}


@pytest.mark.parametrize(
    ("own", "groups"),
    [
        ("0::/", {"": VERSION_2}),
        ("0::/job/step", {"job": VERSION_2, "job/step": VERSION_2 | {"memory.max": "max"}}),
        ("5:cpu:/other\n4:memory:/docker/unseen\n0::/", {"memory": VERSION_1}),
    ],
    ids=["container", "batch-job", "version-1"],
)
def test_a_control_groups_limit_counts_and_its_cache_does_not(own, groups, tmp_path, monkeypatch):
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / group / name).write_text(f"{content}\n")
    (tmp_path / "own").write_text(own)
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    assert limits.available_memory() == 40 * MB
    with pytest.raises(bl.BayeslinError, match="0.04 GB is available"):
        limits.require_memory(50 * MB, "It", "Ask for less.")
