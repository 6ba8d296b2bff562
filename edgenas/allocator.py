"""Tunes glibc's allocator for training."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -2, -4, -8


def keep_freed_memory() -> None:
    """By default glibc hands each large tensor back to the kernel, and page faults then halve the speed.

    Call it before starting any thread: an earlier one leaves an arena behind, whose free memory no other can use.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_TOP_PAD, 64 << 20)  # the heaps of such arenas heed only this
