"""Flawed databases, send types, other formats and J1939. Payloads are worked out by hand."""

import pytest

from sims import BenchError
from tests.clients import cli
from virtual_bus import CanFrame

HEAD = """VERSION ""
NS_ :
\tCM_
\tBA_DEF_
BS_:
BU_: Ecu Dash
BO_ 256 Good: 1 Ecu
 SG_ A : 0|8@1+ (1,0) [0|255] "" Dash
"""
OTHER = 'BO_ 257 Other: 1 Ecu\n SG_ B : 0|8@1+ (1,0) [0|255] "" Dash\n'
TIMED = (
    HEAD
    + OTHER
    + """BA_DEF_ BO_ "GenMsgCycleTime" INT 0 9999;
BA_DEF_ BO_ "GenMsgCycleTimeFast" INT 0 9999;
BA_DEF_ BO_ "GenMsgNrOfRepetition" INT 0 9999;
BA_DEF_ BO_ "GenMsgStartDelayTime" INT 0 9999;
BA_DEF_ BO_ "GenMsgSendType" ENUM "Cyclic","Event","EventPeriodic","IfActive";
BA_DEF_ SG_ "GenSigSendType" ENUM "Cyclic","OnChange","OnWriteWithRepetition";
BA_DEF_DEF_ "GenMsgCycleTime" 200;
BA_DEF_DEF_ "GenMsgCycleTimeFast" 10;
BA_DEF_DEF_ "GenMsgNrOfRepetition" 2;
BA_DEF_DEF_ "GenMsgSendType" "Cyclic";
"""
)


@pytest.fixture
def play(start, tmp_path):
    def play(text, suffix=".dbc", **options):
        (path := tmp_path / f"bus{suffix}").write_text(text)
        bench = start(path, clock="virtual", options={"bus": options})
        return bench, bench["bus"]

    return play


def frames(device):
    return [str(frame) for frame in device.traffic.output]


def times_ms(device, id):
    return [entry.ns // 1_000_000 for entry in device.traffic if entry.data.id == id]


@pytest.mark.parametrize(
    ("flaw", "warning"),
    [
        ('VAL_ 256 Removed 0 "off" 1 "on" ;', "line 9: this statement is left out: unused VAL_"),
        ('CM_ "no semicolon"', "line 9: this statement is left out: it ends too soon"),
        ('CM_ BO_ 256 "a 17" wheel";', "line 9: this statement is left out"),
        ('BA_ "Unheard" BO_ 256 1;', "line 9: this statement is left out: 'Unheard' is not defined"),
        (' SG_ 0_B : 0|8@1+ (1,0) [0|0] "" Dash', "line 9: this signal is left out"),
        (' SG_ C : 0|0@1+ (1,0) [0|0] "" Dash', "line 9: this signal is left out"),
        (' SG_ C : 0|8@0+ (1,0) [0|0] "" Dash', "line 9: Good.C: it is left out, as it does not lie within"),
        ('BO_ 5 2017_5: 1 Ecu\n SG_ C : 0|8@1+ (1,0) [0|0] "" Dash', "line 9: this message is left out"),
        ("BO_ 1075054137 TooWide: 1 Ecu", "line 9: this message is left out"),
        ('BO_ 5 Paged: 1 Ecu\n SG_ C M : 0|8 (1,0) [0|0] "" Dash', "its multiplexer cannot be read"),
        ("stray words", "line 9: this statement is left out"),
    ],
)
def test_a_flaw_costs_only_its_own_statement(play, caplog, flaw, warning):
    comment = 'CM_ "Two lines,\nBO_ 9 InAComment: 1 Ecu";\n'
    text = f'{HEAD}{flaw}\n{OTHER}{comment}VAL_ 257 B 0 "Off" 1 "On";\n'
    bench, bus = play(text, cycle_ms=100)
    bus.set("Good.A", 7)
    bus.set("Other.B", "On")
    bench.advance(0.1)
    assert frames(bus) == ["100#07", "101#01"]
    assert warning in caplog.text
    assert all("line 9" in line or "line 10" in line for line in caplog.messages)


def test_a_wide_id_is_extended_and_keeps_its_choices(play, caplog):
    text = HEAD + OTHER.replace("257", "305419896") + 'VAL_ 305419896 B 0 "Off" 1 "On";'
    bench, bus = play(text)
    bus.set("Other.B", "On")
    bench.advance(0.1)
    assert frames(bus) == ["12345678#01"]
    assert "line 9: the ID 305419896 has more than 11 bits" in caplog.text


def test_of_overlapping_signals_the_one_set_last_wins_and_both_are_heard(play):
    text = HEAD + ' SG_ Hot : 0|1@1+ (1,0) [0|1] "" Dash\n'
    bench, bus = play(text)
    for name, level in ("A", 0xF1), ("Hot", 0), ("A", 0x03):
        bus.set(f"Good.{name}", level)
        bench.advance(0.1)
    assert frames(bus) == ["100#F1", "100#F0", "100#03"]
    _, bus = play(text, without="Ecu")
    bus.connect().write(CanFrame.parse("100#81"))
    assert (bus.get("Good.A"), bus.get("Good.Hot")) == (0x81, 1)


def test_a_multiplexer_that_lacks_its_mark_still_selects(play, caplog):
    text = """BO_ 1 Paged: 2 Ecu
 SG_ Index m : 0|8@1+ (1,0) [0|0] "" Dash
 SG_ Level m3 : 8|8@1+ (1,0) [0|0] "" Dash
SG_MUL_VAL_ 1 Level Index 3-3;
"""
    bench, bus = play(text)
    bus.set("Paged.Level", 9)
    bench.advance(0.1)
    assert frames(bus) == ["001#0309"]
    assert "line 2: Paged.Index: it selects other signals" in caplog.text


def test_a_file_of_nothing_but_flaws_is_refused(play):
    with pytest.raises(BenchError, match="more than 1000 statements cannot be read"):
        play(HEAD + "stray;\n" * 1001)


@pytest.mark.parametrize(
    ("head", "line", "complaint"),
    [
        ("", "some words\n", "it has no message"),
        (HEAD, ";\n", "more than 1000 statements"),
        (HEAD, "some more words\n", "line 9: .* at most 1 MiB"),
    ],
)
def test_a_large_file_of_junk_is_refused_before_it_is_parsed(play, monkeypatch, head, line, complaint):
    parsed = []
    monkeypatch.setattr("textparser.Parser.parse", lambda *arguments: parsed.append(arguments))
    with pytest.raises(BenchError, match=complaint):
        play(head + line * 100_000)
    assert not parsed


def test_a_range_that_the_type_contradicts_is_ignored(play, caplog):
    bench, bus = play(HEAD.replace("8@1+", "8@1-"))
    bus.set("Good.A", -2)
    bench.advance(0.1)
    assert frames(bus) == ["100#FE"]
    assert "is ignored: Good.A (line 8)" in caplog.text


def test_a_bus_that_would_stay_silent_names_the_option(play, caplog):
    play(HEAD, cycle_ms=10)
    assert not caplog.records
    play(HEAD)
    assert "give the option cycle_ms" in caplog.text


@pytest.mark.parametrize(
    ("attribute", "options", "expected"),
    [
        ("", {}, [200, 400]),
        ("", {"cycle_ms": 10}, [200, 400]),
        ("", {"cycle_ms": {"Other": 150}}, [150, 300, 450]),
        ("", {"cycle_ms": {"Other": 0}}, [250, 350]),
        ('"GenMsgCycleTime" BO_ 257 0', {"cycle_ms": 300}, [300]),
        ('"GenMsgStartDelayTime" BO_ 257 30', {}, [30, 230, 430]),
        ('"GenMsgSendType" BO_ 257 1', {"cycle_ms": 10}, [250, 350]),
        ('"GenMsgSendType" BO_ 257 2', {}, [200, 250, 350, 400]),
        ('"GenMsgSendType" BO_ 257 3', {}, [400]),
        ('"GenSigSendType" SG_ 257 B 1', {}, [200, 250, 400]),
        ('"GenSigSendType" SG_ 257 B 2', {}, [200, 250, 260, 270, 350, 360, 370, 400]),
    ],
)
def test_when_a_message_is_sent_if_it_is_set_to_one_level_twice(play, attribute, options, expected):
    bench, bus = play(TIMED + (attribute and f"BA_ {attribute};"), **options)
    for seconds in 0.25, 0.1:
        bench.advance(seconds)
        bus.set("Other.B", 1)
    bench.advance(0.1)
    assert times_ms(bus, 257) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cycle_ms": -1}, "cycle_ms: expected 0, or at least 0.1"),
        ({"cycle_ms": {"God": 10}}, 'cycle_ms: unknown message "God" .*"Good"'),
        ({"cycle": 10}, 'did you mean "cycle_ms"'),
    ],
)
def test_a_wrong_cycle_time_is_refused(play, options, message):
    with pytest.raises(BenchError, match=message):
        play(HEAD, **options)


J1939 = f"""BU_: Engine Cab
BO_ {0x8CF00400} EEC1: 1 Engine
 SG_ Mode : 0|8@1+ (1,0) [0|0] "" Cab
BO_ {0x8C000027} TSC1: 1 Cab
 SG_ Limit : 0|8@1+ (1,0) [0|0] "" Engine
BO_ {0x98FEF127} CCVS: 1 Cab
 SG_ Speed : 0|8@1+ (1,0) [0|0] "" Engine
BA_DEF_ "ProtocolType" STRING;
BA_ "ProtocolType" "J1939";
"""


def test_a_j1939_frame_is_its_pgn_whatever_its_priority_and_addresses(play):
    _, bus = play(J1939, without="Cab")
    node = bus.connect()
    # The last two are another PGN, and a PGN that is played, from another node.
    for frame in "0CFEF1F9#11", "18000FF9#22", "18FEF227#33", "0CF00401#44":
        node.write(CanFrame.parse(frame))
    assert [bus.get(name) for name in ("CCVS.Speed", "TSC1.Limit", "EEC1.Mode")] == [0x11, 0x22, 0]
    assert not [entry for entry in bus.traffic.log if entry.kind == "note"]


def test_any_other_extended_id_is_matched_whole(play):
    _, bus = play(J1939.replace('"J1939"', '"CAN"'), without="Cab")
    bus.connect().write(CanFrame.parse("18FEF1F9#11"))
    assert bus.get("CCVS.Speed") == 0


KCD = """<NetworkDefinition xmlns="http://kayak.2codeornot2code.org/1.0"><Document/>
<Bus name="Motor"><Message id="0x123" name="Wheel" length="2" interval="50">
<Signal name="Speed" offset="0" length="16"><Value slope="0.5"/></Signal>
</Message></Bus>%s</NetworkDefinition>"""
SYM = """FormatVersion=6.0 // Do not edit this line!
Title="Wheels"

{SEND}

[Wheel]
ID=123h
Len=2
CycleTime=50
Var=Speed unsigned 0,16 /f:0.5
"""


@pytest.mark.parametrize(("suffix", "text"), [(".kcd", KCD % ""), (".sym", SYM)], ids=["kcd", "sym"])
def test_other_formats_play_as_a_dbc_does(play, suffix, text):
    bench, bus = play(text, suffix)
    bus.set("Wheel.Speed", 200)
    bench.advance(0.1)
    assert frames(bus) == ["123#9001"] * 2


def test_each_bus_of_a_file_is_a_device_of_its_own(start, tmp_path):
    body = '<Bus name="Body"><Message id="0x123" name="Door" length="1" interval="50"/></Bus>'
    (path := tmp_path / "car.kcd").write_text(KCD % body)
    bench = start(path, clock="virtual")
    bench.advance(0.05)
    assert (frames(bench["Motor"]), frames(bench["Body"])) == (["123#0000"], ["123#00"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.kcd", KCD.replace('"16"', '"99999999999"') % "", "line 3: a message may be at most"),
        ("a.sym", SYM.replace("0,16", "0,99999999999"), "line 10: a message may be at most"),
        ("a.sym", SYM.replace("123h", "00000000h-1FFFFFFFh"), "line 7: ranges of IDs may span"),
        ("a.arxml", "<AUTOSAR>", "cantools cannot read it"),
    ],
    ids=["kcd", "sym", "ids", "arxml"],
)
def test_other_formats_are_refused_by_name(tmp_path, name, text, message):
    (path := tmp_path / name).write_text(text)
    result = cli("check", path)
    assert result.exit_code == 1
    assert message in result.output
