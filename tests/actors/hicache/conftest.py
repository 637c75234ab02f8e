import pytest
from tiers import HICACHE


@pytest.fixture
def storage(tmp_path):
    """The [hicache] table of a cluster with both tiers."""
    return HICACHE | {"storage_dir": str(tmp_path / "kv"), "storage_size": "64MB"}


@pytest.fixture
def hits(cold):
    """Asks, demands the bits of a cold run, and says which tiers had how many tokens."""

    def ask(cluster, body, path=None):
        before = cluster.cached_tokens()
        stream = cluster.send(body)
        assert stream.finish() == (cold(body, path) if path else cold(body))
        cluster.wait_until_clean()
        return {
            tier: count - before[tier]
            for tier, count in cluster.cached_tokens().items()
            if count > before[tier]
        }

    return ask
