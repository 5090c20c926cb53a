"""Giving a new file the permissions of the one that it replaces."""

import os
import shutil
import struct
import sys
from contextlib import suppress
from pathlib import Path

# Linux keeps an access control list as a version and then sorted (tag, rights, ID) entries.
_ACL = "system.posix_acl_access"
_HEADER = struct.pack("<I", 2)
_ENTRY = struct.Struct("<HHI")
_NO_ID = 2**32 - 1
_USER = 2
_GROUP = 8
_OWNER, _OWN_GROUP, _MASK, _OTHERS = ((tag, _NO_ID) for tag in (1, 4, 16, 32))


def copy_access(old: Path, new: Path) -> None:
    """The mode, and the group, the owner and the access control list as far as the system lets."""
    if sys.platform != "win32":
        before = old.stat()
        with suppress(OSError):  # only a member may give a file to a group
            os.chown(new, -1, before.st_gid)
        with suppress(OSError):  # only root may give it away
            os.chown(new, before.st_uid, -1)
    shutil.copymode(old, new)
    if sys.platform == "linux":
        with suppress(OSError):  # the file system has no such lists
            stored = os.getxattr(old, _ACL) if _ACL in os.listxattr(old) else _HEADER
            os.setxattr(new, _ACL, _same_rights(stored, before, new.stat()))


def _same_rights(stored: bytes, old: os.stat_result, new: os.stat_result) -> bytes:
    """The old list, in which an owner or a group that could not be kept is named."""
    rights = {
        _OWNER: old.st_mode >> 6 & 7,
        _OWN_GROUP: old.st_mode >> 3 & 7,
        _OTHERS: old.st_mode & 7,
    }
    rights |= {(tag, who): bits for tag, bits, who in _ENTRY.iter_unpack(stored[len(_HEADER) :])}
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        mask = rights.pop(_MASK, rights[_OWN_GROUP])
        for entry in rights.keys() - {_OWNER, _OTHERS}:
            rights[entry] &= mask
        rights[_MASK] = mask | rights[_OWNER]
    if old.st_uid != new.st_uid:
        rights[_USER, old.st_uid] = rights[_OWNER]
    if old.st_gid != new.st_gid:
        rights[_GROUP, old.st_gid] = rights[_OWN_GROUP] | rights.get((_GROUP, old.st_gid), 0)
        rights[_OWN_GROUP] = rights[_OTHERS]
    entries = (_ENTRY.pack(tag, bits, who) for (tag, who), bits in sorted(rights.items()))
    return _HEADER + b"".join(entries)
