"""What CiA 301 §7.5.2 forbids a client to write to the communication objects."""

from sims.sources.eds.aborts import Code, require
from sims.sources.eds.dictionary import Dictionary
from sims.sources.eds.mapping import field_of, fields_of
from sims.sources.eds.profile import (
    FURTHER_SDO_SERVERS,
    INVALID,
    MAPPING_OFFSET,
    NODE_IDS,
    RPDO_MAPPINGS,
    RPDOS,
    TPDO_MAPPINGS,
    TPDOS,
    CobId,
    Index,
    PdoParameter,
    Transmission,
)

_SIGNATURES = {Index.STORE.value: b"save", Index.RESTORE.value: b"load"}
_MOST_SYNCS = 240
_SHORTEST_SYNC_US = 50
_WHILE_VALID = "the PDO is valid; first set bit 31 of its COB-ID"


def check_write(objects: Dictionary, index: int, subindex: int, number: int) -> None:
    """Raise `Abort` if a client may not write this number to this entry now."""
    if index in RPDOS or index in TPDOS:
        _check_pdo_parameter(objects, index, subindex, number)
    elif index in RPDO_MAPPINGS or index in TPDO_MAPPINGS:
        _check_mapping(objects, index, subindex, number)
    elif index == Index.EMERGENCY_COB_ID:
        _check_cob_id(objects.cob_id(index), CobId(number))
    elif index in FURTHER_SDO_SERVERS and subindex in (1, 2):
        _check_unchanged_id(objects.cob_id(index, subindex), CobId(number))
    elif index == Index.SYNC_COB_ID:
        old, new = objects.cob_id(index), CobId(number)
        require(new.is_usable, Code.INVALID_VALUE, f"the CAN ID {new.id:03X} is restricted")
        is_moved = old.produces_sync and new.produces_sync and old.id != new.id
        require(not is_moved, Code.INVALID_VALUE, "the node is producing SYNC; first clear bit 30")
    elif index == Index.SYNC_PERIOD:
        require(not 0 < number < _SHORTEST_SYNC_US, Code.VALUE_TOO_LOW, "no bus carries SYNCs that fast")
    elif index == Index.SYNC_OVERFLOW:
        require(not objects.number(Index.SYNC_PERIOD), Code.WRONG_DEVICE_STATE, "first set 0x1006 to 0")
        require(number != 1 and number <= _MOST_SYNCS, Code.INVALID_VALUE)
    elif index == Index.ERROR_HISTORY:
        require(number == 0, Code.INVALID_VALUE, "only 0 can be written, which clears the history")
    elif index in _SIGNATURES:
        signature = _SIGNATURES[index]
        is_signed = number == int.from_bytes(signature, "little")
        require(is_signed, Code.CANNOT_STORE, f'the signature is "{signature.decode()}"')
    elif index == Index.CONSUMER_HEARTBEAT and subindex and (node_id := watched_node(number)):
        others = [watched_node(word) for each, word in objects.numbers(index).items() if each != subindex]
        require(node_id not in others, Code.INCOMPATIBLE_PARAMETERS, f"node {node_id} is watched already")


def watched_node(word: int) -> int | None:
    """The node whose heartbeat a member of 0x1016 watches, if the member is in use."""
    node_id, milliseconds = word >> 16 & 0xFF, word & 0xFFFF
    return node_id if milliseconds and node_id in NODE_IDS else None


def _check_unchanged_id(old: CobId, new: CobId) -> None:
    is_moved = old.is_valid and new.is_valid and old.frame() != new.frame()
    require(not is_moved, Code.INVALID_VALUE, "a valid COB-ID cannot change; first set its bit 31")


def _check_cob_id(old: CobId, new: CobId) -> None:
    _check_unchanged_id(old, new)
    require(new.word & INVALID or new.is_usable, Code.INVALID_VALUE, f"the CAN ID {new.id:03X} is restricted")


def _check_pdo_parameter(objects: Dictionary, index: int, subindex: int, number: int) -> None:
    cob_id = objects.cob_id(index, PdoParameter.COB_ID)
    if subindex == PdoParameter.COB_ID:
        _check_cob_id(cob_id, CobId(number))
    elif subindex == PdoParameter.TRANSMISSION_TYPE:
        first_other = Transmission.ON_EVENT if index in RPDOS else Transmission.SAMPLED_FOR_REMOTE
        is_reserved = Transmission.LAST_SYNCHRONOUS < number < first_other
        require(not is_reserved, Code.INVALID_VALUE, f"the transmission type {number} is reserved")
    elif index in TPDOS and subindex in (PdoParameter.INHIBIT_TIME, PdoParameter.SYNC_START):
        is_changed = number != objects.number(index, subindex)
        require(not (is_changed and cob_id.is_valid), Code.INVALID_VALUE, _WHILE_VALID)
        require(subindex != PdoParameter.SYNC_START or number <= _MOST_SYNCS, Code.INVALID_VALUE)


def _check_mapping(objects: Dictionary, index: int, subindex: int, number: int) -> None:
    cob_id = objects.cob_id(index - MAPPING_OFFSET, PdoParameter.COB_ID)
    require(not cob_id.is_valid, Code.UNSUPPORTED_ACCESS, _WHILE_VALID)
    if subindex == 0:
        fields_of(objects, index, number)
        return
    count = objects.members(index).get(0)
    is_in_use = count and count.entry.is_writable and objects.number(index)
    require(not is_in_use, Code.UNSUPPORTED_ACCESS, "the mapping is in use; first set its sub-index 0 to 0")
    if number:
        field_of(objects, index, number, from_client=True)
