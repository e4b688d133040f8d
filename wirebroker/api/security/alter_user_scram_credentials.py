"""AlterUserScramCredentials: one change per user. The client salts the password (KIP-554)."""

from collections import Counter

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.metadata.credentials import MECHANISMS, put_credential, remove_credential
from wirebroker.metadata.delta import MetadataDelta, TableEditor
from wirebroker.metadata.image import Table
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import alter_user_scram_credentials as wire
from wirebroker.security.resources import CLUSTER, AclOperation

_Change = wire.ScramCredentialDeletion | wire.ScramCredentialUpsertion
_Result = wire.AlterUserScramCredentialsResult
_MAX_SALT_BYTES = 1024


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    requested: list[_Change] = [*request.deletions, *request.upsertions]
    occurrences, changes = (
        Counter(each.name for each in requested),
        {each.name: each for each in requested},
    )

    def decide(delta: MetadataDelta) -> list[_Result]:
        editor, results = TableEditor(delta, Table.CREDENTIALS), []
        for user, change in changes.items():
            try:
                _alter(editor, change, occurrences[user])
                results.append(_Result(user, ErrorCode.NONE, None))
            except ApiError as error:
                results.append(_Result(user, error.code, error.message))
        return results

    try:
        context.authorize(AclOperation.ALTER, CLUSTER)
        results = await context.broker.controller.decide(decide)
    except ApiError as error:
        results = [_Result(user, error.code, error.message) for user in changes]
    return wire.Response(results=results)


def _alter(editor: TableEditor, change: _Change, occurrences: int) -> None:
    from wirebroker.security.sasl.scram import MAX_ITERATIONS, MIN_ITERATIONS, credential_of

    if not change.name:
        raise ApiError(ErrorCode.UNACCEPTABLE_CREDENTIAL, "The user's name is empty.")
    if (mechanism := MECHANISMS.get(change.mechanism)) is None:
        message = f"There is no SCRAM mechanism {change.mechanism}."
        raise ApiError(ErrorCode.UNSUPPORTED_SASL_MECHANISM, message)
    if occurrences > 1:
        raise ApiError(ErrorCode.DUPLICATE_RESOURCE, "A request may alter a user only once.")
    if isinstance(change, wire.ScramCredentialDeletion):
        remove_credential(editor, mechanism, change.name)
    elif not MIN_ITERATIONS <= change.iterations <= MAX_ITERATIONS:
        message = f"Use {MIN_ITERATIONS} to {MAX_ITERATIONS} iterations."
        raise ApiError(ErrorCode.UNACCEPTABLE_CREDENTIAL, message)
    elif len(change.salt) > _MAX_SALT_BYTES or not change.salted_password:
        message = f"Give a salted password, and a salt of at most {_MAX_SALT_BYTES} bytes."
        raise ApiError(ErrorCode.UNACCEPTABLE_CREDENTIAL, message)
    else:
        made = credential_of(mechanism, change.salted_password, change.salt, change.iterations)
        put_credential(editor, mechanism, change.name, made)
