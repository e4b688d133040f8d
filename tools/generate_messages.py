"""Writes wirebroker/protocol/messages/ from the message definitions in Kafka's jars.

    python -m tools.generate_messages JAR_DIRECTORY

It takes the facts of each definition (names, types, versions, tags, defaults), and no prose.
"""

import json
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TARGET = Path(__file__).parent.parent / "wirebroker" / "protocol" / "messages"
JARS = ("clients", "group-coordinator", "transaction-coordinator", "share-coordinator")

APIS = """
    AddOffsetsToTxn AddPartitionsToTxn AllocateProducerIds AlterConfigs ApiVersions
    AlterReplicaLogDirs AssignReplicasToDirs BrokerHeartbeat DescribeLogDirs
    CreatePartitions CreateTopics DeleteGroups DeleteRecords DeleteTopics DescribeCluster
    DescribeConfigs DescribeGroups DescribeTopicPartitions EndTxn Fetch FindCoordinator Heartbeat
    IncrementalAlterConfigs InitProducerId JoinGroup LeaveGroup ListGroups ListOffsets Metadata
    OffsetCommit OffsetDelete OffsetFetch OffsetForLeaderEpoch Produce SyncGroup TxnOffsetCommit
    WriteTxnMarkers AlterPartition AlterPartitionReassignments ElectLeaders Envelope
    ListPartitionReassignments ConsumerGroupDescribe ConsumerGroupHeartbeat
    AlterShareGroupOffsets DeleteShareGroupOffsets DescribeShareGroupOffsets ShareAcknowledge
    ShareFetch ShareGroupDescribe ShareGroupHeartbeat DeleteShareGroupState
    InitializeShareGroupState ReadShareGroupState ReadShareGroupStateSummary WriteShareGroupState
    StreamsGroupDescribe StreamsGroupHeartbeat StreamsGroupTopologyDescriptionUpdate
    AddRaftVoter DescribeProducers DescribeQuorum DescribeTransactions ListConfigResources
    ListTransactions RemoveRaftVoter UnregisterBroker UnregisterController UpdateFeatures
    CreateAcls DeleteAcls DescribeAcls SaslAuthenticate SaslHandshake AlterClientQuotas
    DescribeClientQuotas AlterUserScramCredentials DescribeUserScramCredentials
    CreateDelegationToken DescribeDelegationToken ExpireDelegationToken RenewDelegationToken
"""


def _keys_and_values(prefix: str, names: str) -> list[str]:
    return [f"{prefix}{name}{part}" for name in names.split() for part in ("Key", "Value")]


_OF_EVERY_KIND = (
    "Metadata MemberMetadata TargetAssignmentMetadata TargetAssignmentMember "
    "CurrentMemberAssignment"
)
STORED = {
    "consumer_protocol": ["ConsumerProtocolSubscription"],
    "consumer_protocol_assignment": ["ConsumerProtocolAssignment"],
    "consumer_group_records": _keys_and_values(
        "ConsumerGroup", f"{_OF_EVERY_KIND} RegularExpression"
    ),
    "share_group_records": _keys_and_values(
        "ShareGroup", f"{_OF_EVERY_KIND} StatePartitionMetadata"
    ),
    "share_state_records": _keys_and_values("Share", "Snapshot Update"),
    "streams_group_records": _keys_and_values("StreamsGroup", f"{_OF_EVERY_KIND} Topology"),
    "group_records": [
        "OffsetCommitKey",
        "OffsetCommitValue",
        "GroupMetadataKey",
        "GroupMetadataValue",
    ],
    "transaction_records": ["TransactionLogKey", "TransactionLogValue"],
}

Definition = dict[str, Any]

# Tagged fields of our own, by struct. Only brokers are sent them; the tags are far from Kafka's.
OWN_FIELDS: dict[tuple[str, str], list[Definition]] = {
    ("FetchResponse", "PartitionData"): [
        {"name": "PurgeOffset", "type": "int64", "versions": "12+", "tag": 10_000},
        {"name": "PurgeCount", "type": "int64", "versions": "12+", "tag": 10_001},
    ]
}

# For each wire type: its annotation, and its default where the definition gives none.
_SCALARS = {
    "bool": ("bool", "False"),
    "float64": ("float", "0.0"),
    "string": ("str", '""'),
    "bytes": ("bytes", 'b""'),
    "records": ("Records", "None"),
    "uuid": ("bytes", "NO_ID"),
    **dict.fromkeys(("int8", "int16", "uint16", "int32", "uint32", "int64"), ("int", "0")),
}


def generate(jar_directory: Path) -> dict[str, str]:
    """The source of every module, by file name."""
    definitions = dict(_read_definitions(jar_directory))
    modules = {_snake_case(api): [f"{api}Response", f"{api}Request"] for api in APIS.split()}
    return {
        f"{module}.py": _module([definitions[name] for name in names])
        for module, names in (modules | STORED).items()
    }


def _read_definitions(jar_directory: Path) -> Iterator[tuple[str, Definition]]:
    for artifact in JARS:
        (path,) = jar_directory.glob(f"kafka-{artifact}-[0-9]*.jar")
        with zipfile.ZipFile(path) as jar:
            for name in jar.namelist():
                if name.startswith("common/message/") and name.endswith(".json"):
                    text = re.sub(r"(?m)^\s*//.*$", "", jar.read(name).decode())
                    yield Path(name).stem, json.loads(text)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _bounds(versions: str) -> tuple[int, int | None]:
    if versions.endswith("+"):
        return int(versions[:-1]), None
    first, _, last = versions.partition("-")
    return int(first), int(last or first)


def _module(messages: list[Definition]) -> str:
    classes: dict[str, str] = {}
    for message in messages:
        common = {struct["name"]: struct["fields"] for struct in message.get("commonStructs", [])}
        _add_nested_classes(message["name"], message["fields"], common, classes)
        classes[message["name"]] = _message_class(message)
    body = "\n\n".join(classes.values())
    used = ("NO_ID", "ApiRequest", "Field", "Message", "Records", "Struct")
    imports = ", ".join(name for name in used if re.search(rf"\b{name}\b", body))
    source = (
        '"""Generated by tools/generate_messages.py. Do not edit."""\n\n'
        + ("from collections.abc import Sequence\n\n" if "Sequence[" in body else "")
        + f"from wirebroker.protocol.schema import {imports}\n\n\n{body}"
    )
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(TARGET / "any.py")]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


def _add_nested_classes(
    message: str,
    fields: list[Definition],
    common: dict[str, list[Definition]],
    classes: dict[str, str],
) -> None:
    for field in fields:
        name = field["type"].removeprefix("[]")
        if name not in _SCALARS:
            nested = (field.get("fields") or common[name]) + OWN_FIELDS.get((message, name), [])
            _add_nested_classes(message, nested, common, classes)
            source = _class(name, "Struct", [], nested)
            if classes.setdefault(name, source) != source:
                # A response and its request share a module, and the response has taken this name.
                field["type"] = field["type"].replace(name, f"Requested{name}")
                classes[f"Requested{name}"] = _class(f"Requested{name}", "Struct", [], nested)


def _message_class(message: Definition) -> str:
    name, base = message["name"], "Message"
    first, last = _bounds(message["validVersions"])
    assert last is not None
    if message.get("latestVersionUnstable"):
        last -= 1
    facts = [f"KEY = {message['apiKey']}"] if "apiKey" in message else []
    facts.append(f"VERSIONS = range({first}, {last + 1})")
    if message["flexibleVersions"] != "none":
        facts.append(f"FLEXIBLE_FROM = {_bounds(message['flexibleVersions'])[0]}")
    if message["type"] == "request":
        facts += f'NAME = "{name.removesuffix("Request")}"', "RESPONSE = Response"
        name, base = "Request", "ApiRequest[Response]"
    elif message["type"] == "response":
        name = "Response"
    return _class(name, base, facts, message["fields"])


def _class(name: str, base: str, facts: list[str], fields: list[Definition]) -> str:
    names = [_snake_case(field["name"]) for field in fields]
    lines = [
        f"__slots__ = {tuple(sorted(names))!r}",
        *facts,
        f"FIELDS = ({''.join(_field(field) + ',' for field in fields)})",
        "",
        f"def __init__(self, {', '.join(map(_parameter, fields))}) -> None:",
        *(f"    self.{name} = {name}" for name in names),
    ]
    return f"class {name}({base}):\n" + "".join(f"    {line}\n" for line in lines)


def _field(field: Definition) -> str:
    element = field["type"].removeprefix("[]")
    parts = [repr(_snake_case(field["name"])), repr(element) if element in _SCALARS else element]
    if element != field["type"]:
        parts.append("array=True")
    first, last = _bounds(field.get("versions") or field["taggedVersions"])
    if first:
        parts.append(f"first={first}")
    if last is not None:
        parts.append(f"last={last}")
    if "nullableVersions" in field:
        parts.append(f"nullable_from={_bounds(field['nullableVersions'])[0]}")
    if "tag" in field:
        parts.append(f"tag={field['tag']}")
    return f"Field({', '.join(parts)})"


def _parameter(field: Definition) -> str:
    element = field["type"].removeprefix("[]")
    annotation, default = _SCALARS.get(element, (element, "None"))
    stated = str(field.get("default", ""))
    if element != field["type"]:
        annotation, default = f"Sequence[{annotation}]", "()"
    if stated == "null":
        default = "None"
    elif stated:
        default = {"bool": stated.title(), "str": repr(stated)}.get(annotation, stated)
    if "nullableVersions" in field or default == "None":
        annotation += " | None"
    return f"{_snake_case(field['name'])}: {annotation} = {default}"


if __name__ == "__main__":
    for file_name, module_source in generate(Path(sys.argv[1])).items():
        (TARGET / file_name).write_text(module_source)
