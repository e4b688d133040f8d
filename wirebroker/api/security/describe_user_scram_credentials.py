"""DescribeUserScramCredentials: each user's mechanisms and iterations, without any secret."""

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
    occurrences = Counter(each.name for each in request.users or ())
    if denial := context.denial(AclOperation.DESCRIBE, CLUSTER):
        results = [_Result(user, denial.code, denial.message) for user in occurrences]
        return wire.Response(0, denial.code, denial.message, results)
    users = occurrences or sorted(set(users_in(context.image)))
    return wire.Response(
        results=[_describe(context.image, user, occurrences[user]) for user in users]
    )


def _describe(image: MetadataImage, user: str, occurrences: int) -> _Result:
    if occurrences > 1:
        return _Result(user, ErrorCode.DUPLICATE_RESOURCE, "The request names this user twice.")
    credentials = [
        wire.CredentialInfo(number, credential.iterations)
        for number, mechanism in MECHANISMS.items()
        if (credential := credential_in(image, mechanism, user))
    ]
    if not credentials:
        return _Result(user, ErrorCode.RESOURCE_NOT_FOUND, "The user has no SCRAM credential.")
    return _Result(user, credential_infos=credentials)
