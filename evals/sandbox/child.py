"""The first code that runs in the sandbox's child: it limits itself, then runs the program.

`sandbox.py` passes this file's text to a bare interpreter, so it may use the standard library only. Setting
the limits here, after exec, is what spares the threaded parent a `preexec_fn`.
"""

import builtins
import os
import struct
import sys

# Refused with EPERM. RLIMIT_NPROC does not bind root, and root may raise any other limit, so neither can be
# left to rlimits alone. The numbers are for (x86_64, aarch64); None where the machine has no such call.
REFUSED_CALLS = {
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
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column above, AUDIT_ARCH


def set_limits(cpu_seconds: int, memory_bytes: int, file_bytes: int) -> None:
    import resource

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
        try:
            resource.setrlimit(kind, (limit, limit))
        except (OSError, ValueError):
            if (sys.platform, kind) != ("darwin", resource.RLIMIT_AS):  # macOS has no cap on address space
                raise


def filter_program(column: int, architecture: int) -> bytes:
    """A classic BPF program for seccomp: refuse the listed calls, and every call of another ABI."""
    load, if_equal, if_at_least, finish = 0x20, 0x15, 0x35, 0x06
    refuse, allow = (finish, 0, 0, 0x00050001), (finish, 0, 0, 0x7FFF0000)
    steps = [(load, 0, 0, 4), (if_equal, 1, 0, architecture), refuse]
    steps += [(load, 0, 0, 0), (if_at_least, 0, 1, 0x40000000), refuse]  # x32 calls have numbers of their own
    for numbers in REFUSED_CALLS.values():
        if (number := numbers[column]) is not None:
            steps += [(if_equal, 0, 1, number), refuse]
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, allow])


def install_filter() -> None:
    import ctypes

    program = filter_program(*MACHINES[os.uname().machine])
    buffer = ctypes.create_string_buffer(program)
    header = ctypes.create_string_buffer(struct.pack("HP", len(program) // 8, ctypes.addressof(buffer)))
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    no_new_privileges, set_seccomp, filter_mode = 38, 22, 2
    if prctl(no_new_privileges, 1, 0, 0, 0) or prctl(set_seccomp, filter_mode, ctypes.addressof(header), 0, 0):
        raise OSError(ctypes.get_errno(), "the kernel refused the seccomp filter")


def main() -> None:
    source_descriptor, cpu_seconds, memory_bytes, file_bytes, filtered = map(int, sys.argv[1:])
    with open(source_descriptor, "rb") as stream:
        source = stream.read()
    set_limits(cpu_seconds, memory_bytes, file_bytes)
    if filtered:
        install_filter()
    sys.argv = ["program.py"]
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # `site` is off, and scripts count on these two
    exec(compile(source, "program.py", "exec"), {"__name__": "__main__"})


if __name__ == "__main__":
    main()
