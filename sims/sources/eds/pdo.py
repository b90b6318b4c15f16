"""Process data objects (CiA 301 §7.2.2). A PDO is at work only while its node is operational."""

from sims.sources.eds.aborts import Abort
from sims.sources.eds.emergencies import Emergencies, Error
from sims.sources.eds.mapping import Field, fields_of, length_of, pack, unpack
from sims.sources.eds.profile import INVALID, MAPPING_OFFSET, RPDOS, TPDOS, CobId, PdoParameter, Transmission
from sims.sources.eds.service import INHIBIT_UNIT_S, MILLISECOND, Countdown, Node
from virtual_bus import CanFrame


class Pdo:
    def __init__(self, node: Node, index: int) -> None:
        self._node = node
        self.index = index
        self.name = f"RPDO{RPDOS.index(index) + 1}" if index in RPDOS else f"TPDO{TPDOS.index(index) + 1}"
        self.cob_id = CobId(INVALID)
        self.fields: tuple[Field, ...] = ()
        """The mapping. It is empty while the PDO is not in use."""
        self.mappings_used: dict[CanFrame, set[tuple[Field, ...]]] = {}
        """Every mapping with which this PDO has been sent or received, for describing frames in the log.

        The key is a frame that has the PDO's CAN ID and no data.
        """
        self._type: int = Transmission.ON_PROFILE_EVENT

    def configure(self) -> None:
        """Take the PDO's parameters from the dictionary."""
        objects = self._node.objects
        self.stop()
        self.cob_id = objects.cob_id(self.index, PdoParameter.COB_ID)
        self._type = objects.number(
            self.index, PdoParameter.TRANSMISSION_TYPE, default=Transmission.ON_PROFILE_EVENT
        )
        try:
            self.fields = self.mapped_fields()
        except Abort as abort:
            self.fields = ()
            self._node.note(f"{self.name} is off, because of its mapping: {abort}")

    def mapped_fields(self) -> tuple[Field, ...]:
        """The PDO's mapping, which is empty if its COB-ID is not valid. A broken mapping raises `Abort`."""
        objects = self._node.objects
        if not objects.cob_id(self.index, PdoParameter.COB_ID).is_valid:
            return ()
        mapping = self.index + MAPPING_OFFSET
        return fields_of(objects, mapping, objects.number(mapping))

    def stop(self) -> None:
        raise NotImplementedError

    def _parameter(self, subindex: PdoParameter) -> int:
        return self._node.objects.number(self.index, subindex)

    def _remember_mapping(self) -> None:
        self.mappings_used.setdefault(self.cob_id.frame(), set()).add(self.fields)


class ReceivePdo(Pdo):
    def __init__(self, node: Node, index: int, emergencies: Emergencies) -> None:
        super().__init__(node, index)
        self._emergencies = emergencies
        self._for_next_sync: bytes | None = None
        self._deadline = Countdown(node, lambda: emergencies.begin(self.name, Error.RPDO_TIMEOUT))

    def stop(self) -> None:
        self._for_next_sync = None
        self._deadline.stop()

    def receive(self, data: bytes) -> None:
        self._remember_mapping()
        if len(data) < (length := length_of(self.fields)):
            is_told = self._emergencies.cob_id.is_valid
            note = self._node.note if is_told else self._node.note_refusal
            note(f"ignored {self.name}, whose length is {len(data)} and not {length}")
            self._emergencies.begin(self.name, Error.PDO_TOO_SHORT)
            return
        self._emergencies.end(self.name)
        self._deadline.start(self._parameter(PdoParameter.EVENT_TIMER) * MILLISECOND)
        if self._type <= Transmission.LAST_SYNCHRONOUS:
            self._for_next_sync = data
        else:
            self._apply(data)

    def on_sync(self) -> None:
        data, self._for_next_sync = self._for_next_sync, None
        if data is not None:
            self._apply(data)

    def _apply(self, data: bytes) -> None:
        for value, own_data in unpack(self.fields, data):
            try:
                self._node.download(value, own_data)
            except Abort as abort:
                self._node.note_refusal(f"ignored a part of {self.name}: {abort}")


class TransmitPdo(Pdo):
    def __init__(self, node: Node, index: int) -> None:
        super().__init__(node, index)
        self._event_timer = Countdown(node, self._on_event)
        self._inhibit = Countdown(node, self._end_inhibit)
        self.stop()

    def stop(self) -> None:
        self._event_timer.stop()
        self._inhibit.stop()
        self._is_event_waiting = False
        self._sent: bytes | None = None
        """The data of the last frame. Until there is one, any data counts as a change."""
        self._sampled: bytes | None = None
        self._syncs: int | None = None
        """How many SYNCs have come since the last frame. It is None until counting has begun."""

    def look_for_change(self) -> None:
        if self.fields and self._type >= Transmission.ON_EVENT and self._data() != self._sent:
            self._on_event()

    def on_sync(self, counter: int | None) -> None:
        if not self.fields:
            return
        if self._type == Transmission.ACYCLIC:
            if (data := self._data()) != self._sent:
                self._send(data)
        elif self._type <= Transmission.LAST_SYNCHRONOUS:
            self._count_sync(counter)
        elif self._type == Transmission.SAMPLED_FOR_REMOTE:
            self._sampled = self._data()

    def on_remote(self) -> None:
        if not self.cob_id.allows_remote:
            self._node.note(f"ignored a remote frame for {self.name}, because bit 30 of its COB-ID is set")
        elif self._type >= Transmission.ON_EVENT:
            self._on_event()
        elif self._type == Transmission.ON_REMOTE:
            self._send(self._data())
        elif self._sampled is not None:
            self._send(self._sampled)
        else:
            self._node.note(f"ignored a remote frame for {self.name}, which waits for a SYNC")

    def _count_sync(self, counter: int | None) -> None:
        start = self._parameter(PdoParameter.SYNC_START)
        if self._syncs is None and start and counter is not None:
            if counter != start:
                return
            self._syncs = self._type
        else:
            self._syncs = (self._syncs or 0) + 1
        if self._syncs >= self._type:
            self._syncs = 0
            self._send(self._data())

    def _on_event(self) -> None:
        self._is_event_waiting = self._inhibit.is_running
        if not self._is_event_waiting:
            self._inhibit.start(self._parameter(PdoParameter.INHIBIT_TIME) * INHIBIT_UNIT_S)
            self._event_timer.start(self._parameter(PdoParameter.EVENT_TIMER) * MILLISECOND)
            self._send(self._data())

    def _end_inhibit(self) -> None:
        if self._is_event_waiting:
            self._on_event()

    def _data(self) -> bytes:
        return pack(self._node.objects, self.fields)

    def _send(self, data: bytes) -> None:
        self._sent = data
        self._remember_mapping()
        self._node.publish(self.cob_id.frame(data))
