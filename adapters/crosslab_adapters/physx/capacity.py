"""Each PhysX scene takes one of a process's 1,024 thread-local keys, and crashes without one."""

import ctypes
import gc

from crosslab.errors import UserError

WORLDS_PER_PROCESS = 600
"""Libraries take some 250 keys themselves."""
_SPARE_KEYS = 64


def require_room_for_scenes(count: int) -> None:
    if not _has_keys(count + _SPARE_KEYS):
        gc.collect()  # closed simulations may still hold theirs
        if not _has_keys(count + _SPARE_KEYS):
            raise UserError(
                f"physx holds about {WORLDS_PER_PROCESS} worlds in one process, and has no room "
                "for more; use more workers, or close other simulations"
            )


def _has_keys(count: int) -> bool:
    libc, key, taken = ctypes.CDLL(None), ctypes.c_uint(), list[int]()
    while len(taken) < count and libc.pthread_key_create(ctypes.byref(key), None) == 0:
        taken.append(key.value)
    for each in taken:
        libc.pthread_key_delete(each)
    return len(taken) == count
