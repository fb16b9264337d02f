"""Whatever is stored or sent comes back as it was, on every Python."""

from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gated import codec, wire
from gated.folders.policy import Machine
from gated.lean import replace
from gated.rules.holder import Tag
from gated.rules.job import Job, Need, Origin
from gated.rules.share import Claim, Share
from gated.rules.snapshot import Readings
from gated.rules.verdict import Reason, Verdict
from gated.rules.waiter import Lease
from tests.promises.test_fuzz import fuzz, of_type


@pytest.mark.slow("it tries many random inputs")
@pytest.mark.parametrize("kind", [Verdict, Lease, Machine, *get_args(Reason)])
@fuzz
@given(st.data())
def test_a_value_survives_the_wire(kind, data):
    value = data.draw(of_type(kind))
    assert codec.decode(kind, wire.unpack(wire.pack({"it": codec.encode(value)}))["it"]) == value


@pytest.mark.slow("it tries many random inputs")
@pytest.mark.parametrize("kind", [Job, Share, Claim, Readings])
@fuzz
@given(st.data())
def test_a_value_survives_the_disk(kind, data):
    value = data.draw(of_type(kind))
    assert codec.unflatten(kind, wire.unpack(wire.pack(codec.flatten(value)))) == value


@pytest.mark.parametrize("data", [None, 1.5, 0])
def test_an_optional_number_may_be_whole_or_absent(data):
    assert codec.decode(float | None, data) == data


@pytest.mark.parametrize(("shape", "data"), [(float | None, "1"), (Reason, {"is": "Later"}), (Reason, None)])
def test_what_fits_no_choice_is_refused(shape, data):
    with pytest.raises(ValueError, match="fits no choice"):
        codec.decode(shape, data)


def test_a_thread_that_packs_does_not_disturb_another():
    class Interrupting(dict):
        def items(self):  # as if another thread took its turn here
            wire.pack({"other": "message"})
            return super().items()

    assert wire.unpack(wire.pack({"one": Interrupting(two=2)})) == {"one": {"two": 2}}


def test_flatten_merges_no_two_fields_by_accident():
    assert codec.flatten(Job("name", need=Need(slots=5)), Share(slots=2), Claim())["slots"] == 2
    with pytest.raises(AssertionError, match="label"):
        codec.flatten(Origin(), Tag("id", "label"))


@pytest.mark.parametrize("make", [lambda: Share(slotz=3), lambda: replace(Share(), slotz=3), lambda: Machine(1, 2, 3)])
def test_a_value_refuses_a_field_that_it_does_not_have(make):
    with pytest.raises(TypeError, match="has no field"):
        make()


def test_a_stored_record_may_have_fields_of_another_version():
    assert codec.unflatten(Share, {"slots": 2, "moved_from": (3,)}) == Share(slots=2)
    assert codec.decode(Share, {"slots": 2, "moved_from": (3,)}) == Share(slots=2)
