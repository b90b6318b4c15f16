"""The heartbeat, the watch on other nodes' heartbeats, and node and life guarding (CiA 301 §7.2.8.3.2)."""

from functools import partial

from sims.sources.eds.emergencies import Emergencies
from sims.sources.eds.profile import HEARTBEAT_ID, Index, State
from sims.sources.eds.rules import watched_node
from sims.sources.eds.service import MILLISECOND, Countdown, Node
from virtual_bus import CanFrame

GUARD_TOGGLE = 0x80
_GUARDING = "the master's guarding"


def _heartbeat_of(node_id: int) -> str:
    return f"the heartbeat of node {node_id}"


class ErrorControl:
    def __init__(self, node: Node, emergencies: Emergencies) -> None:
        self._node = node
        self._emergencies = emergencies
        self._heartbeat = Countdown(node, self._beat)
        self._life = Countdown(node, partial(node.lose_contact, _GUARDING))
        self._watches: dict[int, Countdown] = {}
        """The countdown to each watched node's next heartbeat, by node ID. The first heartbeat starts it."""
        self._toggle = 0

    def stop(self) -> None:
        for countdown in self._heartbeat, self._life, *self._watches.values():
            countdown.stop()
        self._toggle = 0

    def boot(self) -> None:
        self._publish(State.INITIALISING)
        self._heartbeat.start(self._period_s)

    def parameter_changed(self, index: int) -> None:
        if index == Index.PRODUCER_HEARTBEAT:
            self._heartbeat.start(self._period_s)
        if index in (Index.PRODUCER_HEARTBEAT, Index.GUARD_TIME, Index.LIFE_TIME_FACTOR):
            if self._period_s or not self._life_s:
                self._life.stop()
                self._emergencies.end(_GUARDING)
        elif index == Index.CONSUMER_HEARTBEAT:
            for node_id in self._watches.keys() - self._consumer_times().keys():
                self._watches.pop(node_id).stop()
                self._emergencies.end(_heartbeat_of(node_id))

    def answer_guarding(self) -> None:
        if self._period_s:
            self._node.note("ignored node guarding, because the heartbeat (0x1017) is on")
            return
        self._life.start(self._life_s)
        if not self._node.fault("lost_heartbeat"):
            self._publish(self._toggle | self._node.state)
        self._toggle ^= GUARD_TOGGLE
        self._emergencies.end(_GUARDING)

    def hear_heartbeat(self, node_id: int, data: bytes) -> None:
        seconds = self._consumer_times().get(node_id)
        if not seconds or len(data) != 1 or data[0] == State.INITIALISING:
            return
        cause = _heartbeat_of(node_id)
        if node_id not in self._watches:
            self._watches[node_id] = Countdown(self._node, partial(self._node.lose_contact, cause))
        self._watches[node_id].start(seconds)
        self._emergencies.end(cause)

    @property
    def _period_s(self) -> float:
        return self._node.objects.number(Index.PRODUCER_HEARTBEAT) * MILLISECOND

    @property
    def _life_s(self) -> float:
        objects = self._node.objects
        return objects.number(Index.GUARD_TIME) * objects.number(Index.LIFE_TIME_FACTOR) * MILLISECOND

    def _consumer_times(self) -> dict[int, float]:
        words = self._node.objects.numbers(Index.CONSUMER_HEARTBEAT).values()
        return {node_id: (word & 0xFFFF) * MILLISECOND for word in words if (node_id := watched_node(word))}

    def _beat(self) -> None:
        self._heartbeat.start(self._period_s)
        if not self._node.fault("lost_heartbeat"):
            self._publish(self._node.state)

    def _publish(self, state: int) -> None:
        self._node.publish(CanFrame(HEARTBEAT_ID + self._node.node_id, bytes([state])))
