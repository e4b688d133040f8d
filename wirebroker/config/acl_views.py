"""The settings that enable ACLs."""

from typing import Final

from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.values import invalid_value
from wirebroker.config.views import View

_STANDARD_AUTHORIZER: Final = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
_LEGACY_ACL_AUTHORIZER: Final = "kafka.security.authorizer.AclAuthorizer"


class AclSettings(View):
    authorizer_class_name: str | None
    allow_everyone_if_no_acl_found: bool
    super_users: str


def super_users(text: str) -> list[str]:
    """Split on semicolons, since a certificate's distinguished name contains commas."""
    return [each.strip() for each in text.split(";") if each.strip()]


def check_acl_settings(broker: BrokerValues) -> None:
    name = str(broker["authorizer.class.name"] or "")
    if name not in ("", _STANDARD_AUTHORIZER, _LEGACY_ACL_AUTHORIZER):
        remedy = f"wirebroker runs no Java class, and implements only {_STANDARD_AUTHORIZER}"
        raise invalid_value("authorizer.class.name", name, remedy)
    for each in super_users(str(broker["super.users"])):
        if ":" not in each or ",User:" in each.replace(" ", ""):
            raise invalid_value("super.users", each, "write each as User:NAME, with ; between them")
