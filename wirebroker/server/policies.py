"""Keeps a broker's authorizer and quotas in step with the metadata."""

from wirebroker.config.acl_views import AclSettings, super_users
from wirebroker.config.security_views import QuotaSettings
from wirebroker.controller.controller import Controller
from wirebroker.host.machine import Clock
from wirebroker.metadata.acls import acls_in
from wirebroker.metadata.cache import MetadataCache
from wirebroker.metadata.image import Table
from wirebroker.metadata.quotas import quotas_in
from wirebroker.security.authorizer import Authorizer
from wirebroker.security.quotas import QuotaManager


def start_authorizer(
    settings: AclSettings, metadata: MetadataCache, controller: Controller
) -> Authorizer | None:
    if not settings.authorizer_class_name:
        return None
    authorizer = Authorizer(
        super_users(settings.super_users),
        allows_unguarded=settings.allow_everyone_if_no_acl_found,
    )
    followed = metadata.image.rows(Table.ACLS)

    def follow() -> None:
        nonlocal followed
        # A controller must judge the other brokers before its own broker has an image.
        image = max(metadata.image, controller.image, key=lambda each: each.version)
        if image.rows(Table.ACLS) is not followed:
            followed = image.rows(Table.ACLS)
            authorizer.follow(acls_in(image))

    metadata.changed.connect(follow)
    controller.changed.connect(follow)
    return authorizer


def start_quotas(settings: QuotaSettings, clock: Clock, metadata: MetadataCache) -> QuotaManager:
    quotas, followed = QuotaManager(settings, clock), metadata.image.rows(Table.QUOTAS)

    def follow() -> None:
        nonlocal followed
        if metadata.image.rows(Table.QUOTAS) is not followed:
            followed = metadata.image.rows(Table.QUOTAS)
            quotas.follow(quotas_in(metadata.image))

    metadata.changed.connect(follow)
    return quotas
