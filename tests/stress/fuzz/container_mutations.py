"""Mutations of the structure of zip archives and ONNX graphs, which byte mutations rarely leave readable."""

import io
import stat
import zipfile
from collections.abc import Iterator
from random import Random
from typing import Any

import onnx

from tests.stress.fuzz.text_mutations import EDGE_CASE_STRINGS, mutate_bytes, mutate_text

_MEMBER_NAME_TEMPLATES = (
    "{name}{text}",
    "{text}{name}",
    "{text}/{name}",
    "{name}/{text}",
    "{other}",
    "{other}/a.png",
)
_EDGE_CASE_INTEGERS = (0, 1, 2, 3, 4, 7, 10, 11, 31, 640, 65536, 2**31 - 1, -1)


def mutate_zip(content: bytes, rng: Random) -> bytes:
    """Mutate arbitrary bytes, or one member's name, content, file type or compression method."""
    if rng.random() < 0.4:
        return mutate_bytes(content, rng)
    output = io.BytesIO()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(output, "w") as target:
            mutated_member = rng.choice(source.infolist())
            for member in source.infolist():
                member_content = source.read(member)
                if member is mutated_member:
                    member_content = _mutate_member(member, member_content, source.namelist(), rng)
                target.writestr(member, member_content)
    except Exception:  # An earlier mutation has made the file unparseable.
        return mutate_bytes(content, rng)
    return output.getvalue()


def mutate_onnx(content: bytes, rng: Random) -> bytes:
    """Mutate arbitrary bytes, one metadata value, or one field anywhere in the graph."""
    try:
        proto = onnx.load_from_string(content)
        match rng.choices(("bytes", "metadata", "field"), (2, 4, 6))[0]:
            case "bytes":
                return mutate_bytes(content, rng)
            case "metadata":
                entry = rng.choice(proto.metadata_props)
                entry.value = mutate_text(entry.value.encode(), rng).decode(errors="replace")
            case _:
                _mutate_field(*rng.choice(list(_iter_fields(proto))), rng)
        mutated_content: bytes = proto.SerializeToString()
    except Exception:  # The file is unparseable, or the field rejects the value.
        return mutate_bytes(content, rng)
    return mutated_content


def _mutate_member(member: zipfile.ZipInfo, content: bytes, names: list[str], rng: Random) -> bytes:
    """Modify `member` in place, and return its content."""
    match rng.choices(("name", "content", "type", "method"), (6, 2, 1, 1))[0]:
        case "name":
            member.filename = rng.choice(_MEMBER_NAME_TEMPLATES).format(
                name=member.filename, text=rng.choice(EDGE_CASE_STRINGS), other=rng.choice(names)
            )
        case "content":
            return mutate_text(content, rng)
        case "type":
            member.external_attr = rng.choice((stat.S_IFLNK, stat.S_IFDIR, stat.S_IFIFO)) << 16
        case _:
            member.compress_type = rng.choice((zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA))
    return content


def _iter_fields(message: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the parent message and the descriptor of every field that is set, depth first."""
    for descriptor, value in message.ListFields():
        yield message, descriptor
        if descriptor.message_type:
            for child in value if descriptor.is_repeated else [value]:
                yield from _iter_fields(child)


def _mutate_field(message: Any, descriptor: Any, rng: Random) -> None:
    value = getattr(message, descriptor.name)
    if descriptor.is_repeated:
        index = rng.randrange(len(value))
        if rng.random() < 0.5:
            del value[index]
        else:
            value.append(value[index])
    elif descriptor.message_type:
        message.ClearField(descriptor.name)
    elif isinstance(value, bytes):
        setattr(message, descriptor.name, mutate_bytes(value, rng))
    else:
        values = EDGE_CASE_STRINGS if isinstance(value, str) else _EDGE_CASE_INTEGERS
        setattr(message, descriptor.name, rng.choice(values))
