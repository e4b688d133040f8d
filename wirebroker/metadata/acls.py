"""ACLs, stored as rows of the metadata image."""

import json
from collections.abc import Iterator

from wirebroker.metadata.delta import TableEditor
from wirebroker.metadata.image import MetadataImage, Table
from wirebroker.security.acls import Acl, AclFilter


def acls_in(image: MetadataImage) -> Iterator[Acl]:
    return (Acl(**fields) for fields in image.rows(Table.ACLS).values())


def acl_changes(earlier: MetadataImage, image: MetadataImage) -> Iterator[tuple[Acl, bool]]:
    """Each ACL that is in only one of the images, and whether that is the later one."""
    old, new = earlier.rows(Table.ACLS), image.rows(Table.ACLS)
    for key in image.rows_changed_since(earlier, Table.ACLS):
        if (key in old) != (key in new):
            yield Acl(**(new[key] if key in new else old[key])), key in new


def add_acl(editor: TableEditor, acl: Acl) -> None:
    acl.check()
    editor.put(_key(acl), acl._asdict())


def remove_acl(editor: TableEditor, acl: Acl) -> None:
    editor.remove(_key(acl))


def select_acls(image: MetadataImage, wanted: AclFilter) -> list[Acl]:
    wanted.check()
    if acl := wanted.only_match():
        return [acl] if _key(acl) in image.rows(Table.ACLS) else []
    return sorted(filter(wanted.matches, acls_in(image)))


def _key(acl: Acl) -> str:
    return json.dumps(acl, ensure_ascii=False)
