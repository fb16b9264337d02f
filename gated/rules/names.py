"""The sort key of the queue, which is also a job's name in the gate folder.

A name holds the job's rank, its id and a digest of its command. The rank is its time of arrival, or that of its first
try if it is a retry. So names sort in FIFO order.
"""


def make_name(rank_ns: int, job_id: str, digest: str) -> str:
    return f"1{rank_ns:016x}.{job_id}.{digest}"


def is_name(name: str) -> bool:
    rank, _, rest = name.partition(".")
    return len(rank) == 17 and not rank.strip("0123456789abcdef") and rest.replace(".", "", 1).isalnum()


def rank_in(name: str) -> int:
    return int(name[1:17], 16)


def id_in(name: str) -> str:
    return name.partition(".")[2].partition(".")[0]
