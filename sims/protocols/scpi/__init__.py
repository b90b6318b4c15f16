"""The device side of SCPI-99 and IEEE 488.2."""

from sims.protocols.scpi.channels import ChannelList, Channels
from sims.protocols.scpi.device import ScpiDevice
from sims.protocols.scpi.responses import Block, ReplyFormats
from sims.protocols.scpi.status import ScpiError

__all__ = ["Block", "ChannelList", "Channels", "ReplyFormats", "ScpiDevice", "ScpiError"]
