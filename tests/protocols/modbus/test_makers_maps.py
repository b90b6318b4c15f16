"""Register maps as makers publish them, read back with pymodbus."""

import json

import openpyxl
import pytest
from pymodbus.client import ModbusTcpClient

from sims import Bench, BenchError


class Served:
    def __init__(self, device, client):
        self.device, self.client = device, client

    def holding(self, address, count=1):
        return self.client.read_holding_registers(address, count=count).registers

    def input(self, address, count=1):
        return self.client.read_input_registers(address, count=count).registers


@pytest.fixture
def serve(tmp_path, closing):
    def serve(content, options="", file="map.csv", **settings):
        if content:
            (tmp_path / file).write_bytes(content if isinstance(content, bytes) else content.encode())
        path = tmp_path / "bench.toml"
        path.write_text(
            '[devices.m]\nmodel = "modbus"\nlink = "tcp://127.0.0.1:0"\n'
            f'[devices.m.options]\nregisters = "{file}"\n{options}'
        )
        device = closing(Bench(path, **settings))["m"]
        client = closing(ModbusTcpClient("127.0.0.1", port=int(device.endpoint.url.rpartition(":")[2])))
        assert client.connect()
        return Served(device, client)

    return serve


GAIN = "Name,Table,Address,Scalefactor,Value\nbattery,holding,0,10,50\n"
HALVES = "name,address,unit,value\nPower H,40001,0.1W,\nPower L,40002,0.1W,\n"
DECIMALS = "name,address,type,Decimals,value\na,40001,U16,1,230\nb,40002,float,2,1\n"
LONE_INT = "name,address,type,Size,value\na,40001,INT,2,7\n"
UNITS = "name,address,Unit,value\na,40001,100ms,500.0\nb,40002,0.1V,1.5\nc,40003,1000 imp/kWh,3\n"
INTS = "name,address,type,value\na,40001,INT,-2\nb,40003,INT,3\n"


@pytest.mark.parametrize(
    ("text", "option", "words"),
    [
        ("Register Name,Address,Type,Value\nvolts,0x0,float,1\n", 'table = "holding"', [0x3F80, 0]),
        (GAIN, 'columns = { divisor = "Scalefactor" }', [500]),
        (GAIN, 'columns = { scale = "Scalefactor" }', [5]),
        ("name,address,Factor,value\na,40001,10,5\n", 'columns = { divisor = "Factor" }', [50]),
        ("name,address,Coding,value\na,40001,S32,-1\n", 'columns = { type = "Coding" }', [0xFFFF, 0xFFFF]),
        ("name,Reg No,value\na,40001,7\n", 'columns = { address = "Reg No" }', [7]),
        ("name,table,address,value\na,3,0,7\n", 'columns = { function = "table" }', [7]),
        (INTS, "int_bits = 32", [0xFFFF, 0xFFFE, 0, 3]),
        (INTS, "int_bits = 16", [0xFFFE]),
        ("name,address,type,value\na,40001,,1\nb,40002,UINT,2\n", "int_bits = 32", [1, 0, 2]),
        ("name,address,Size,value\na,40001,s16,-1\n", 'columns = { type = "Size" }', [0xFFFF]),
        (DECIMALS, 'columns = { decimals = "Decimals" }', [2300, 0x3F80, 0]),
        (DECIMALS, 'columns = { decimals = "" }', [230, 0x3F80, 0]),
        ("name,address,Offset,value\na,40001,-40,7\n", 'columns = { offset = "" }', [7]),
        (LONE_INT, 'lengths = "bytes"', [7]),
        (LONE_INT, 'lengths = "registers"', [0, 7]),
        (UNITS, 'columns = { scale = "" }', [500, 15, 3]),
        (UNITS, 'columns = { scale = "Unit" }', [5, 15, 3]),
    ],
)
def test_the_option_that_a_refusal_names_serves_the_map(serve, text, option, words):
    with pytest.raises(BenchError) as refusal:
        serve(text)
    assert option in str(refusal.value)
    assert serve(text, option).holding(0, len(words)) == words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Variable Name,Register,Data Type,Value\nvolts,40001,USHORT,7\n", [7]),
        ("name,address,type,value\na,40001,INT,-2\nb,40002,DINT,65536\nc,40004,WORD,9\n", [0xFFFE, 1, 0, 9]),
        ("name,address,type,value\na,40001,UINT,65536\nb,40003,SHORT,-1\n", [1, 0, 0xFFFF]),
        ('name,address,unit,value\na,40001,"0,1V",230.1\nb,40002,1/min,30\n', [2301, 30]),
        ("name,address,type,unit,value\na,40001,S16,-0.1A,1.5\n", [0xFFF1]),
        ("name,address,scale,unit,value\na,40001,0.1,0.1V,23\n", [230]),
        ("name,address,type,value\na,40001,string[2],abc\nb,40003,,1\n", [0x6162, 0x6300, 1]),
        ("name,address,type,value\na,40001,string[4],abc\nb,40003,,1\n", [0x6162, 0x6300, 1]),
        ("name,address,type,value\na,40001~40002,ASCII,abc\n", [0x6162, 0x6300]),
        ("name,address,end address,value\na,40001,40003,5\n", [5, 5, 5]),
        ("name,address,type,word swap,value\na,40001,U32,TRUE,1\n", [1, 0]),
        ("name,address,type,value\na,40001,S8,\u22122\n", [0xFFFE]),
        ("name,address,type,Signed,value\na,40001,,yes,-2\nb,40002,INT16,no,65535\n", [0xFFFE, 0xFFFF]),
        ("name,address,Offset,Decimals,value\na,40001,0,0,1\nb,40002,1,0,2\n", [1, 2]),
        ("name,address,type,Size,value\na,40001,INT,2,1\nb,40002,INT,4,2\n", [1, 0, 2]),
        ("name,address,type,Size,value\na,40001,INT,2,1\nb,40003,INT,2,2\n", [0, 1, 0, 2]),
        ("name,address,type,Size,value\na,40001,U16,2,1\nb,40002,INT,2,2\n", [1, 2]),
        ("name,address,type,Words,value\na,40001,INT,2,1\n", [0, 1]),
        ("name,address,Bit,value\na,40001,0,1\nb,40001,1,0\nc,40001,bit 2,1\nd,40001,4-7,9\n", [0x95]),
        ("name,address,unit,value\na,40001,1000 imp/kWh,3\n", [3]),
        ("name,address,scale,unit,value\na,40001,,100ms,5\nb,40002,1,100ms,6\n", [5, 6]),
        ("name,address,type,Byte order,value\na,40001,U32,Big endian,1\n", [0, 1]),
    ],
)
def test_usual_notations_need_no_option(serve, text, words):
    assert serve(text).holding(0, len(words)) == words


@pytest.mark.parametrize(
    "text",
    [
        "Name,Function,Address,Value\nvolts,4,0,1\nlimit,3,16,2\n",
        "Name,Function,Address,Value\nvolts,4.0,0.0,1.0\nlimit,3.0,16.0,2.0\n",
        "Name,FC,Address,Value\nvolts,0x04,0,1\nlimit,03/06/16,16,2\n",
        "Input registers\nName,Address,Value\nvolts,0,1\nHolding registers,,\nlimit,16,2\n",
    ],
)
def test_a_function_or_a_section_gives_the_table(serve, text):
    served = serve(text)
    assert (served.input(0), served.holding(16)) == ([1], [2])


def test_a_high_address_beside_a_function_is_not_taken_for_a_modicon_number(serve):
    with pytest.raises(BenchError, match='set the option "numbering"'):
        serve("name,function,address\na,4,33004\n")


def test_access_can_give_the_table(serve):
    text = "name,address,type,writable,value\na,0,>H,FALSE,1\nb,0,>H,TRUE,2\nc,0,BOOL,TRUE,1\n"
    served = serve(text, 'table = "by-access"')
    assert (served.input(0), served.holding(0), served.client.read_coils(0).bits[0]) == ([1], [2], True)


def test_the_log_explains_an_address_that_was_taken_for_a_modicon_number(serve):
    served = serve("Name,Address,Type,Value\npower,32080,U16,1500\n")
    assert served.client.read_holding_registers(32080).exception_code == 2
    assert 'numbering = "zero"' in str(served.device.traffic)


def test_fields_share_a_register(serve):
    served = serve("name,address,type,value\non,40001.b0,bool,1\nmode,40001.b4,2bit,3\nt,40001.b8,int8,-1\n")
    assert served.holding(0) == [0xFF31]
    served.client.write_register(0, 0x8020)
    assert [served.device.get(name) for name in ("on", "mode", "t")] == [False, 2, -128]


def test_halves_are_joined_only_when_asked(serve):
    with pytest.raises(BenchError, match='halves = "joined"'):
        serve(HALVES)
    served = serve(HALVES, 'halves = "joined"')
    served.device.set("Power", 6553.8)
    assert served.holding(0, 2) == [1, 2]
    assert serve(HALVES, 'halves = "apart"').device.get("Power H") == 0


def test_the_word_order_can_be_given_for_the_whole_map(serve):
    assert serve("name,address,type,value\na,40001,U32,1\n", 'word_order = "little"').holding(0, 2) == [1, 0]


def test_a_bad_row_costs_only_itself_and_is_reported(serve, caplog):
    served = serve("name,address,type,value\na,40001,,1\nb,40002,in16,\nc,40003,,lots\nd,40004,,4\n")
    assert (served.holding(0), served.holding(2, 2)) == ([1], [0, 4])
    assert served.client.read_holding_registers(1).exception_code == 2
    assert 'row 3 is skipped: unknown type "in16"' in caplog.text
    assert "row 4 starts at zero" in caplog.text
    assert "its row was skipped" in str(served.device.traffic)


def test_no_register_keeps_a_name_that_two_have(serve):
    served = serve("name,address,value\na,40001,1\na,40002,2\n")
    assert served.device.get("a_holding_1") == 2
    with pytest.raises(BenchError, match="unknown"):
        served.device.get("a")


def test_another_encoding_is_an_option(serve):
    content = "name,address,value\nZähler,40001,1\n".encode("cp1252")
    with pytest.raises(BenchError, match='option "encoding"'):
        serve(content)
    assert serve(content, 'encoding = "cp1252"').device.get("Zähler") == 1
    with pytest.raises(BenchError, match="cannot read it with the encoding"):
        serve(content, 'encoding = "none"')


def test_a_workbook_with_two_maps_needs_its_sheet_named(serve, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Unit", "Notes"])
    for title, value in (("Old", 1.5), ("New", 2.5)):
        sheet = book.create_sheet(title)
        sheet.append(["Name", "Address", "Scale", "Value"])
        sheet.append(["volts", 40001, 0.1, value])
    book.save(tmp_path / "map.xlsx")
    with pytest.raises(BenchError, match='sheet = "Old" or sheet = "New"'):
        serve(None, file="map.xlsx")
    assert serve(None, 'sheet = "New"', file="map.xlsx").holding(0) == [25]


def test_a_recording_holds_the_map_as_it_was_read(serve, tmp_path):
    text = "name,address,Gain,type,value\na,0,10,,5\nb,1.b4,,2bit,3\n"
    options = 'table = "holding"\nnumbering = "zero"\ncolumns = { divisor = "Gain" }'
    with serve(text, options, record=tmp_path / "run.jsonl").client:
        header = json.loads((tmp_path / "run.jsonl").read_text().splitlines()[0])
    (tmp_path / "map.csv").unlink()
    again = {"m": {"model": "modbus", "options": header["devices"]["m"]["options"]}}
    with Bench(devices=again, clock="virtual") as bench:
        assert (bench["m"].get("a"), bench["m"].get("b")) == (5, 3)


def test_a_default_beside_a_divisor_is_in_the_unit_and_a_warning_says_so(serve, caplog):
    assert serve("name,address,divisor,default\na,40001,10,20\n").holding(0) == [200]
    assert "taken to be in the unit" in caplog.text


def test_a_list_as_recordings_store_it_is_taken_as_it_stands():
    registers = [
        {"name": "P H", "table": "holding", "address": 0, "type": "uint16", "scale": 0.5, "value": 3},
        {"name": "P L", "table": "holding", "address": 1, "type": "uint16", "unit": "0.1V", "value": 7},
    ]
    options = {"registers": registers, "framing": "tcp", "numbering": "zero"}
    with Bench(devices={"m": {"model": "modbus", "options": options}}, clock="virtual") as bench:
        client = bench["m"].connect()
        client.write(bytes.fromhex("0000 0000 0006 01 03 0000 0002"))
        assert client.read()[-4:] == bytes.fromhex("0006 0007")


def test_addresses_under_a_hexadecimal_heading_need_no_prefix(serve):
    served = serve("Name,Address (hex),Value\na,0010,1\nb,001A,2\nc,0x20,3\n", 'table = "holding"')
    assert [served.holding(address) for address in (16, 26, 32)] == [[1], [2], [3]]


def test_a_bare_hexadecimal_address_casts_doubt_on_the_others(serve):
    with pytest.raises(BenchError, match=r'row 3.*"000A" is hexadecimal.*Address \(hex\)'):
        serve("Name,Address\na,0009\nb,000A\nc,0010\n", 'table = "holding"')


def test_a_heading_with_a_number_and_a_remark_starts_its_table(serve):
    served = serve("Name,Address,Value\nInput registers\na,0,1\n3.2 Holding registers (R/W)\nb,1,2\n")
    assert (served.input(0), served.holding(1)) == ([1], [2])


def test_rows_do_not_stay_in_a_table_past_a_heading_that_mentions_another(serve):
    with pytest.raises(BenchError, match=r"row 4.*may end the input table"):
        serve("Name,Address\nInput registers\na,0\nSettings in holding registers\nb,1\n")


def test_a_column_gives_the_width_of_a_field(serve):
    text = "name,address,type,bit,bits,value\na,40001,U16,0,4,1\nb,40001,U16,4,4,2\nc,40002,U32,,32,3\n"
    assert serve(text).holding(0, 3) == [0x21, 0, 3]


def test_a_function_may_be_given_by_its_name(serve):
    text = "Name,Address,Function,Value\na,0,Read Input Registers (04),1\nb,1,03 Read Holding Registers,2\n"
    served = serve(text, 'table = "holding"')
    assert (served.input(0), served.holding(1)) == ([1], [2])


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("Name,Address,Type,Value\na,0,Input,7\n", 'columns = { table = "Type" }'),
        ("Name,Address,Register Type,Value\na,30001,S16,7\n", 'columns = { type = "Register Type" }'),
    ],
)
def test_a_column_of_tables_or_types_under_the_other_heading_names_its_option(serve, text, option):
    with pytest.raises(BenchError, match=option):
        serve(text)
    assert serve(text, option).input(0) == [7]


def test_a_column_of_bits_counts_though_most_of_its_cells_are_dashes(serve):
    text = "name,address,type,bit,value\na,40001,bool,3,1\nb,40002,U16,-,2\nc,40003,U16,-,3\n"
    assert serve(text).holding(0, 3) == [8, 2, 3]


def test_a_little_endian_byte_order_is_not_taken_for_a_word_order_unasked(serve):
    text = "name,address,type,Byte order,value\na,40001,U32,little endian,1\n"
    option = 'columns = { word_order = "Byte order" }'
    with pytest.raises(BenchError, match=f"DCBA.*only if the manual shows CDAB, set the option {option}"):
        serve(text)
    assert serve(text, option).holding(0, 2) == [1, 0]


def test_swapped_bytes_beside_a_word_order_are_refused(serve):
    with pytest.raises(BenchError, match="byte order, which is not simulated"):
        serve("name,address,type,Word order,Byte order\na,40001,U32,big,little\n")


def test_an_offset_cannot_be_given_a_column(serve):
    with pytest.raises(BenchError, match="offset is not simulated"):
        serve("name,address,Zero\na,40001,-40\n", 'columns = { offset = "Zero" }')


def test_a_sign_that_contradicts_the_type_is_refused(serve):
    with pytest.raises(BenchError, match='contradicts its type "U16"'):
        serve("name,address,type,signed\na,40001,U16,yes\n")


def test_a_number_at_bit_0_does_not_take_a_register_that_it_shares(serve):
    with pytest.raises(BenchError, match="row 2: it does not say how many bits"):
        serve("name,address,type,bit\na,40001,U16,0\nb,40001,U16,4\n")


@pytest.mark.parametrize(
    ("text", "option", "warnings"),
    [
        ("name,address,type\na,40001,U32\nb,40003,float\n", "", 1),
        ("name,address,type\na,40001,U32\n", 'word_order = "big"', 0),
        ("name,address,type,word order\na,40001,U32,ABCD\n", "", 0),
        ("name,address,type,length\na,40001,U16,\nb,40002,text,2\n", "", 0),
    ],
)
def test_a_word_order_that_nothing_states_is_reported_once(serve, caplog, text, option, warnings):
    serve(text, option)
    assert caplog.text.count("no word order is given") == warnings


def test_ignoring_decimals_does_not_settle_a_number_in_a_unit(serve):
    with pytest.raises(BenchError, match='the number in the unit "10W" may be a scale'):
        serve("name,address,unit,decimals\na,40001,10W,1\n", 'columns = { decimals = "" }')


def test_a_gain_beside_a_scale_is_refused_where_it_is_a_rows_only_factor(serve):
    text = "name,address,Scale,Gain,value\na,40001,0.1,10,5\n"
    assert serve(text).holding(0) == [50]
    with pytest.raises(BenchError, match='row 3 has a factor only in the column "Gain"'):
        serve(text + "b,40002,1,100,5\n")
    assert serve(None, 'columns = { divisor = "Gain" }').holding(1) == [500]
    assert serve(None, 'columns = { scale = "Scale" }').holding(1) == [5]
