"""The ledger conserves liquid, and an operation that it refuses changes nothing."""

import random
from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sims.pipetting.hazards import Refused
from sims.pipetting.ledger import Ledger, Mix, Move, Stroke
from sims.pipetting.liquid import MOST_ORIGINS, NOTHING, Liquid
from sims.pipetting.manifest import Manifest
from sims.pipetting.wells import well_named
from tests.pipetting.decks import PLATE, document

START = {
    f"{row}{column}": volume for row in "ABCDEFGH" for column, volume in enumerate((300, 350.3, 50.3), 1)
}
DECK = Manifest.model_validate(document({f"{PLATE}.initial_volumes_uL": START}))
AT_START = {"buffer:A1": 10000} | {f"plate:{well}": volume for well, volume in START.items()}
# What the eight channels reach at each place: four columns, and a trough.
PLACES = [
    *([well_named(DECK.vessels[0], f"{row}{column}") for row in "ABCDEFGH"] for column in range(1, 5)),
    [well_named(DECK.vessels[1], "A1")] * 8,
]
WASTE = [None] * 8


def any_step(chance):
    def volume():
        is_usual = chance.random() < 0.8
        return Decimal(chance.randint(0, 60_000)) / 1000 if is_usual else Decimal(chance.randint(-10, 400))

    def settings():
        return Decimal(chance.choice([100] * 18 + [0, 276])), Decimal(chance.choice([0] * 4 + [1, 10]))

    def mix():
        return Mix(volume(), chance.random() < 0.5) if chance.random() < 0.3 else None

    return {
        "action": chance.choice(["new", "new", "reuse", "reuse", "aspirate", "dispense", "discard"]),
        "channels": chance.choice([1, 8]),
        "sources": chance.choice(PLACES),
        "destinations": chance.choice([*PLACES, WASTE]),
        "volume": volume(),
        "draw": settings(),
        "release": settings(),
        "extras": (Decimal(chance.choice([0, 20])), mix(), mix()),
    }


def state(ledger, held):
    tips = [
        (tip.address, tip.liquid.contents(ledger.origins), tip.air, [each.tolist() for each in tip.wetted_by])
        for tip in (*held, *ledger.racked.values())
    ]
    return ledger.volumes(), ledger.contents(), ledger.waste, tips


def perform(ledger, held, *, action, channels, sources, destinations, volume, draw, release, extras):
    draw, release = Stroke(volume, *draw), Stroke(volume, *release)
    if action == "aspirate":
        ledger.aspirate(held[0], sources[0], draw)
    elif action == "dispense":
        ledger.dispense(held[0], destinations[0], release)
    elif action == "discard":
        ledger.discard(held[0])
    else:
        tips = (held if action == "reuse" else list(ledger.racked.values()) or held)[:channels]
        lanes = zip(tips, sources, destinations, strict=False)
        ledger.transfer([Move(tip, source, draw, to, release, *extras) for tip, source, to in lanes])


def test_volume_is_conserved_and_a_refusal_changes_nothing():
    """The random steps come from a fixed seed, so every run reaches the same cases."""
    seen, chance = set(), random.Random(1)
    for _ in range(60):
        ledger = Ledger(DECK)
        held = [ledger.pick_up(well_named(DECK.tip_racks[0], f"{row}1")) for row in "ABCDEFGH"]
        tips = [*held, *ledger.racked.values()]
        for step in [any_step(chance) for _ in range(30)]:
            before, kind = state(ledger, held), (step["action"], step["channels"])
            try:
                perform(ledger, held, **step)
                seen.update([kind, (*kind, "mixed") if any(step["extras"][1:]) else kind])
            except Refused as refusal:
                seen.update(
                    [refusal.hazard.kind, str(refusal)[:9], "a later channel" * bool(refusal.channel)]
                )
                assert state(ledger, held) == before
            liquids = [*ledger.wells.values(), *(tip.liquid for tip in tips)]
            assert sum(liquid.volume for liquid in liquids) + ledger.waste == 10000 + 8 * Decimal("700.6")
            assert all(0 <= volume <= 360 for at, volume in ledger.volumes().items() if at != "buffer:A1")
            assert all(0 <= tip.air <= tip.liquid.volume + tip.air <= 300 for tip in tips)
    done = {(action, channels, "mixed") for action in ("new", "reuse") for channels in (1, 8)}
    refusals = {
        "dead_volume",
        "air",
        "overflow",
        "volume_limit",
        "rate_limit",
        "in mixing",
        "a later channel",
    }
    assert {("aspirate", 1), ("dispense", 1), *done, *refusals} <= seen


@given(st.lists(st.tuples(st.permutations(PLACES[:3]), st.decimals(1, 2, places=2)), min_size=4, max_size=4))
def test_each_liquid_is_conserved_however_it_is_mixed(transfers):
    ledger = Ledger(DECK)
    tips, mix = list(ledger.racked.values())[:8], Mix(Decimal(20))
    for (sources, destinations, _), volume in transfers:
        stroke = Stroke(volume, Decimal(100), Decimal(0))
        lanes = zip(tips, sources, destinations, strict=True)
        ledger.transfer(
            [Move(tip, source, stroke, to, stroke, volume, mix, mix) for tip, source, to in lanes]
        )
    assert sum(map(Counter, ledger.contents().values()), Counter()) == pytest.approx(AT_START)


def test_two_mixtures_of_the_same_liquids_blend_by_volume():
    weak = Liquid.pure(Decimal(27), 1).mixed_with(Liquid.pure(Decimal(3), 0))
    strong = Liquid.pure(Decimal(5), 0).mixed_with(Liquid.pure(Decimal(5), 1))
    assert weak.mixed_with(strong).contents("ab") == {"a": 8, "b": 32}


def test_a_pool_names_a_bounded_number_of_origins_and_loses_none_of_its_volume():
    pool, wells = NOTHING, [f"plate:A{number}" for number in range(MOST_ORIGINS + 16)]
    names = [*wells, "water", "other"]
    for number in range(len(wells)):
        pool = pool.mixed_with(Liquid.pure(Decimal(2), number))
    assert pool.contents(names) == dict.fromkeys(wells[:MOST_ORIGINS], 2) | {"other": 32}
    diluted = Liquid.pure(Decimal(1), names.index("water")).mixed_with(pool).contents(names)
    assert (len(diluted), diluted["water"], diluted["other"]) == (MOST_ORIGINS + 1, 1, 34)
