"""DescribeUserScramCredentials: which mechanisms each user has, and nothing of the secrets."""

from collections import Counter

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.metadata.credentials import MECHANISMS, credential_in, users_in
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import describe_user_scram_credentials as wire
from wirebroker.security.resources import CLUSTER, AclOperation

_Result = wire.DescribeUserScramCredentialsResult


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    mentions = Counter(each.name for each in request.users or ())
    if denial := context.denial(AclOperation.DESCRIBE, CLUSTER):
        refusals = [_Result(user, denial.code, denial.message) for user in mentions]
        return wire.Response(0, denial.code, denial.message, refusals)
    users = mentions or sorted(set(users_in(context.image)))
    return wire.Response(results=[_describe(context.image, user, mentions[user]) for user in users])


def _describe(image: MetadataImage, user: str, mentions: int) -> _Result:
    if mentions > 1:
        return _Result(user, ErrorCode.DUPLICATE_RESOURCE, "The request names this user twice.")
    held = [
        wire.CredentialInfo(number, credential.iterations)
        for number, mechanism in MECHANISMS.items()
        if (credential := credential_in(image, mechanism, user))
    ]
    if not held:
        return _Result(user, ErrorCode.RESOURCE_NOT_FOUND, "The user has no SCRAM credential.")
    return _Result(user, credential_infos=held)
