"""Tunes glibc's allocator for training."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -2, -4, -8
_IS_GLIBC = platform.libc_ver()[0] == "glibc"


def keep_freed_memory() -> None:
    """By default glibc hands each large tensor back to the kernel, and page faults then halve the speed.

    Call it before starting any thread: an earlier one leaves an arena behind, whose free memory no other can use.
    """
    if _IS_GLIBC:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_TOP_PAD, 64 << 20)  # the heaps of such arenas heed only this


def release_freed_memory() -> None:
    """Between stages, whose tensors differ too much in size to fill each other's gaps."""
    if _IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
