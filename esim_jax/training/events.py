"""TensorBoard's event records, for scalars.

The libraries' writers can neither rewind nor report a full disk, and tensorboardX imports PyTorch
wherever that is installed, which costs every start seconds. Field numbers are those of
TensorBoard's `event.proto` and `summary.proto`.
"""

import struct
from collections.abc import Mapping

import google_crc32c

_VARINT, _DOUBLE, _BYTES, _FLOAT = 0, 1, 2, 5  # protobuf's wire types


def opening_event(time: float) -> bytes:
    return _record(time, _sized(3, b"brain.Event:2"))


def scalar_event(time: float, step: int, scalars: Mapping[str, float]) -> bytes:
    values = (
        _sized(1, _sized(1, tag.encode()) + _key(2, _FLOAT) + struct.pack("<f", value))
        for tag, value in scalars.items()
    )
    return _record(time, _key(2, _VARINT) + _varint(step) + _sized(5, b"".join(values)))


def _record(time: float, fields: bytes) -> bytes:
    """A TFRecord: the event's length and the event, each with a masked checksum."""
    event = _key(1, _DOUBLE) + struct.pack("<d", time) + fields
    return b"".join(part + _checksum(part) for part in (struct.pack("<Q", len(event)), event))


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _key(field: int, wire_type: int) -> bytes:
    return _varint(field << 3 | wire_type)


def _sized(field: int, data: bytes) -> bytes:
    return _key(field, _BYTES) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    rest, low = divmod(number, 128)
    return bytes([low | 128]) + _varint(rest) if rest else bytes([low])
