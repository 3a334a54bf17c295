"""The first code that runs in the sandbox's child: it limits itself, then runs the program.

The text of these functions goes to a bare interpreter, so they may use only the `CHILD_IMPORTS`. Setting the limits
there, after exec, is what spares the threaded parent a `preexec_fn`.
"""

import builtins
import os
import struct
import sys

CHILD_IMPORTS = "import builtins, os, struct, sys"


def refuse_system_calls() -> None:
    """Install a seccomp filter. Rlimits alone do not stop root from starting a process, or from raising them."""
    import ctypes

    numbers = {  # for (x86_64, aarch64); None where the machine has no such call
        "clone": (56, 220),
        "clone3": (435, 435),
        "fork": (57, None),
        "vfork": (58, None),
        "socket": (41, 198),
        "io_uring_setup": (425, 425),
        "kill": (62, 129),
        "tkill": (200, 130),
        "tgkill": (234, 131),
        "rt_sigqueueinfo": (129, 138),
        "rt_tgsigqueueinfo": (297, 240),
        "pidfd_send_signal": (424, 424),
        "ptrace": (101, 117),
        "process_vm_readv": (310, 270),
        "process_vm_writev": (311, 271),
        "setrlimit": (160, 164),
        "prlimit64": (302, 261),
        "shmget": (29, 194),
        "unshare": (272, 97),
    }
    column, architecture = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}[os.uname().machine]
    # A classic BPF program: refuse the listed calls with EPERM, and every call of another ABI.
    load, if_equal, if_at_least, finish = 0x20, 0x15, 0x35, 0x06
    refuse, allow = (finish, 0, 0, 0x00050001), (finish, 0, 0, 0x7FFF0000)
    steps = [(load, 0, 0, 4), (if_equal, 1, 0, architecture), refuse]
    steps += [(load, 0, 0, 0), (if_at_least, 0, 1, 0x40000000), refuse]  # x32 calls have numbers of their own
    for call in numbers.values():
        if (number := call[column]) is not None:
            steps += [(if_equal, 0, 1, number), refuse]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in [*steps, allow]))
    header = ctypes.create_string_buffer(struct.pack("HP", len(steps) + 1, ctypes.addressof(program)))
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    no_new_privileges, set_seccomp, filter_mode = 38, 22, 2
    if prctl(no_new_privileges, 1, 0, 0, 0) or prctl(set_seccomp, filter_mode, ctypes.addressof(header), 0, 0):
        raise OSError(ctypes.get_errno(), "the kernel refused the seccomp filter")


def run_limited() -> None:
    import resource

    source_descriptor, cpu_seconds, memory_bytes, file_bytes = map(int, sys.argv[1:])
    with open(source_descriptor, "rb") as stream:
        source = stream.read()
    for kind, wanted in (
        (resource.RLIMIT_CPU, cpu_seconds),
        (resource.RLIMIT_AS, memory_bytes),
        (resource.RLIMIT_FSIZE, file_bytes),
        (resource.RLIMIT_NOFILE, 64),
        (resource.RLIMIT_NPROC, 0),
        (resource.RLIMIT_CORE, 0),
    ):
        ceiling = resource.getrlimit(kind)[1]
        limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(kind, (limit, limit))
    refuse_system_calls()
    sys.argv = ["program.py"]
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # `site` is off, and scripts count on these two
    exec(compile(source, "program.py", "exec"), {"__name__": "__main__"})  # noqa: S102 (that is its purpose)
