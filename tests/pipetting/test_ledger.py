from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sims.pipetting.ledger import Ledger, Refused, Stroke
from sims.pipetting.liquid import MOST_ORIGINS, NOTHING, Liquid
from sims.pipetting.manifest import Manifest
from sims.pipetting.wells import well_named
from tests.pipetting.decks import PLATE, document

START = {"A1": 300, "A2": 350.3, "A3": 50.3}
DECK = Manifest.model_validate(document({f"{PLATE}.initial_volumes_uL": START}))
WELLS = [well_named(DECK.vessels[0], f"A{column}") for column in range(1, 5)]
SPOTS = [well_named(DECK.tip_racks[0], name) for name in (*DECK.tip_racks[0].tips_available, "H12")]

volumes = st.decimals(0, 120, places=3) | st.decimals(-10, 400, places=1)
rates = st.sampled_from([Decimal(100)] * 8 + [Decimal(0), Decimal(276)])
heights = st.sampled_from([Decimal(0), Decimal(1), Decimal(10)])
steps = st.tuples(
    st.sampled_from(["transfer", "transfer", "aspirate", "dispense", "discard", "dispense_to_waste"]),
    st.sampled_from(SPOTS[1:]),
    st.sampled_from(WELLS),
    st.sampled_from(WELLS),
    volumes,
    st.tuples(rates, heights),
    st.tuples(rates, heights),
)


def state(ledger, tip):
    tips = [(each.address, each.liquid, sorted(each.wetted_by)) for each in (tip, *ledger.racked.values())]
    return repr((ledger.wells, ledger.waste, tips))


def perform(ledger, tip, action, spot, source, destination, volume, draw, release):
    draw, release = Stroke(volume, *draw), Stroke(volume, *release)
    arguments = {
        "transfer": (spot, source, draw, destination, release),
        "aspirate": (tip, source, draw),
        "dispense": (tip, destination, release),
        "dispense_to_waste": (tip, release),
        "discard": (tip,),
    }
    getattr(ledger, action)(*arguments[action])


def test_volume_is_conserved_and_a_refusal_changes_nothing():
    outcomes = Counter()

    @settings(max_examples=150)
    @given(st.lists(steps, min_size=8, max_size=25))
    def holds(script):
        ledger = Ledger(DECK)
        tip = ledger.pick_up(SPOTS[0])
        for step in script:
            before = state(ledger, tip)
            try:
                perform(ledger, tip, *step)
                outcomes[step[0]] += 1
            except Refused as refusal:
                outcomes[refusal.hazard.kind] += 1
                assert state(ledger, tip) == before
            held = [liquid.volume for liquid in ledger.wells.values()]
            assert sum(held) + tip.liquid.volume + ledger.waste == Decimal("10700.6")
            assert all(0 <= ledger.wells.get(well.address, NOTHING).volume <= 360 for well in WELLS)

    holds()
    refusals = {"dead_volume", "air", "overflow", "missing_tip", "volume_limit", "rate_limit"}
    assert {"transfer", "aspirate", "dispense", *refusals} <= set(outcomes)


@given(st.lists(st.tuples(st.permutations(WELLS), st.decimals(1, 9, places=2)), min_size=4, max_size=4))
def test_each_liquid_is_conserved_however_it_is_mixed(transfers):
    starting = {"A1": 100, "A2": 200, "A3": 50.3, "A4": 70}
    ledger = Ledger(Manifest.model_validate(document({f"{PLATE}.initial_volumes_uL": starting})))
    for spot, ((source, destination, *_), volume) in zip(SPOTS, transfers, strict=False):
        stroke = Stroke(volume, Decimal(100), Decimal(0))
        ledger.transfer(spot, source, stroke, destination, stroke)
    totals = sum(map(Counter, ledger.contents().values()), Counter())
    assert totals == pytest.approx(
        {"buffer:A1": 10000} | {f"plate:{well}": v for well, v in starting.items()}
    )


def test_two_mixtures_of_the_same_liquids_blend_by_volume():
    weak = Liquid.pure(Decimal(27), "b").mixed_with(Liquid.pure(Decimal(3), "a"))
    strong = Liquid.pure(Decimal(5), "a").mixed_with(Liquid.pure(Decimal(5), "b"))
    assert weak.mixed_with(strong).contents() == {"a": 8, "b": 32}


def test_a_pool_names_a_bounded_number_of_origins_and_loses_none_of_its_volume():
    pool = NOTHING
    for number in range(MOST_ORIGINS + 16):
        pool = pool.mixed_with(Liquid.pure(Decimal(2), f"plate:A{number}"))
    assert pool.contents() == {f"plate:A{number}": 2 for number in range(MOST_ORIGINS)} | {"other": 32}
    diluted = Liquid.pure(Decimal(1), "water").mixed_with(pool).contents()
    assert (len(diluted), diluted["water"], diluted["other"]) == (MOST_ORIGINS + 1, 1, 34)
