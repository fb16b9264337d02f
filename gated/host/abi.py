"""macOS's constants and structs, under their names in Apple's headers. A test compiles each against those headers."""

import struct

CTL_KERN = 1
KERN_PROC = 14
KERN_PROC_PID = 1
KERN_PROC_PGRP = 2
KERN_PROCARGS2 = 49
SSTOP = 4
SZOMB = 5
NODEV = -1
SIGEMT = 7

PROC_ALL_PIDS = 1
PROC_PIDLISTFDS = 1
PROC_PIDT_SHORTBSDINFO = 13
PROC_PIDT_SHORTBSDINFO_SIZE = 64
PROC_PIDFDVNODEPATHINFO = 2
PROC_PIDFDPIPEINFO = 6
PROX_FDTYPE_VNODE = 1
FWRITE = 2
RUSAGE_INFO_V2 = 2

HOST_CPU_LOAD_INFO = 3
HOST_VM_INFO64 = 4
DISPATCH_MEMORYPRESSURE_WARN = 2
DISPATCH_MEMORYPRESSURE_CRITICAL = 4

POSIX_SPAWN_SETEXEC = 0x40
POSIX_SPAWN_PROC_CLAMP_UTILITY = 1  # from xnu's spawn_internal.h, which is not in the SDK
CS_DARWIN_USER_TEMP_DIR = 65537


class Layout:
    """The members of a struct that are read, in their order. Each has its offset, and its format for `struct`."""

    def __init__(self, name: str, size: int, members: dict[str, tuple[int, str]]) -> None:
        self.name, self.size, self.members = name, size, members
        form = "="
        for offset, code in members.values():
            form += f"{offset - struct.calcsize(form)}x{code}"
        self.format = struct.Struct(f"{form}{size - struct.calcsize(form)}x")


KINFO_PROC = Layout(
    "kinfo_proc",
    648,
    {
        "kp_proc.p_starttime.tv_sec": (0, "q"),
        "kp_proc.p_starttime.tv_usec": (8, "i"),
        "kp_proc.p_stat": (36, "b"),
        "kp_proc.p_pid": (40, "i"),
        "kp_proc.p_comm": (243, "17s"),
        "kp_eproc.e_ucred.cr_uid": (420, "I"),
        "kp_eproc.e_ppid": (560, "i"),
        "kp_eproc.e_pgid": (564, "i"),
        "kp_eproc.e_tdev": (572, "i"),
    },
)
RUSAGE = Layout(
    "rusage_info_v2",
    160,
    {
        "ri_user_time": (16, "Q"),
        "ri_system_time": (24, "Q"),
        "ri_phys_footprint": (72, "Q"),
        "ri_child_user_time": (96, "Q"),
        "ri_child_system_time": (104, "Q"),
    },
)
TIMEBASE = Layout("mach_timebase_info", 8, {"numer": (0, "I"), "denom": (4, "I")})
FD = Layout("proc_fdinfo", 8, {"proc_fd": (0, "i"), "proc_fdtype": (4, "I")})
VNODE = Layout(
    "vnode_fdinfowithpath",
    1200,
    {"pfi.fi_openflags": (0, "I"), "pvip.vip_vi.vi_stat.vst_mode": (28, "H"), "pvip.vip_path": (176, "1024s")},
)
PIPE = Layout(
    "pipe_fdinfo",
    184,
    {"pfi.fi_openflags": (0, "I"), "pipeinfo.pipe_handle": (160, "Q"), "pipeinfo.pipe_peerhandle": (168, "Q")},
)
CPU_LOAD = Layout(
    "host_cpu_load_info",
    16,
    {
        "cpu_ticks[CPU_STATE_USER]": (0, "I"),
        "cpu_ticks[CPU_STATE_SYSTEM]": (4, "I"),
        "cpu_ticks[CPU_STATE_IDLE]": (8, "I"),
        "cpu_ticks[CPU_STATE_NICE]": (12, "I"),
    },
)
VM_STATISTICS = Layout(
    "vm_statistics64",
    152,  # its first revision: the kernel fills in as many as there is room for
    {
        "free_count": (0, "I"),  # with the speculative pages
        "active_count": (4, "I"),
        "inactive_count": (8, "I"),
        "wire_count": (12, "I"),
        "purgeable_count": (88, "I"),
        "compressor_page_count": (128, "I"),
        "internal_page_count": (140, "I"),
    },
)
