"""Updates a broker's authorizer and quotas when the metadata changes."""

from wirebroker.config.acl_views import AclSettings, super_users
from wirebroker.config.security_views import QuotaSettings
from wirebroker.controller.controller import Controller
from wirebroker.host.machine import Clock
from wirebroker.metadata.acls import acl_changes
from wirebroker.metadata.cache import MetadataCache
from wirebroker.metadata.image import MetadataImage
from wirebroker.metadata.quotas import quota_changes
from wirebroker.security.authorizer import Authorizer
from wirebroker.security.quotas import QuotaManager


def start_authorizer(
    settings: AclSettings, metadata: MetadataCache, controller: Controller
) -> Authorizer | None:
    if not settings.authorizer_class_name:
        return None
    authorizer = Authorizer(
        super_users(settings.super_users),
        allow_if_no_acl=settings.allow_everyone_if_no_acl_found,
    )
    applied = MetadataImage()

    def apply_changes() -> None:
        nonlocal applied
        # A controller must authorize other brokers before its own broker has a metadata image.
        image = max(metadata.image, controller.image, key=lambda each: each.version)
        if image.version != applied.version:
            for acl, is_added in acl_changes(applied, image):
                (authorizer.add if is_added else authorizer.remove)(acl)
            applied = image

    metadata.changed.connect(apply_changes)
    controller.changed.connect(apply_changes)
    return authorizer


def start_quotas(settings: QuotaSettings, clock: Clock, metadata: MetadataCache) -> QuotaManager:
    quotas, applied = QuotaManager(settings, clock), metadata.image

    def apply_changes() -> None:
        nonlocal applied
        earlier, applied = applied, metadata.image
        if changes := quota_changes(earlier, applied):
            quotas.update_limits(changes)

    metadata.changed.connect(apply_changes)
    return quotas
