"""The judgement of life."""

import pytest

from gated.rules.liveness import Evidence, Sighting, judge


@pytest.mark.parametrize(
    ("evidence", "life"),
    [
        (Evidence(locked=True, seen=None, is_beyond_proof=True), "alive"),
        (Evidence(seen=(Sighting(5),), since=10), "alive"),
        (Evidence(seen=(Sighting(),), since=10), "alive"),
        (Evidence(seen=(Sighting(20),), since=10), "dead"),
        (Evidence(seen=(Sighting(5, zombie=True),), since=10), "dead"),
        (Evidence(seen=()), "dead"),
        (Evidence(seen=None), "unknown"),
        (Evidence(seen=None, is_beyond_proof=True), "dead"),
        (Evidence(unnamed_s=1), "unknown"),
        (Evidence(unnamed_s=6), "dead"),
    ],
)
def test_life(evidence, life):
    assert judge(evidence) == life
