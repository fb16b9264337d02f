"""A job's name, which its entries go by. It holds its rank, its id and a digest, and names sort by rank."""


def make_name(rank_ns: int, job_id: str, digest: str) -> str:
    return f"1{rank_ns:016x}.{job_id}.{digest}"


def is_name(name: str) -> bool:
    rank, _, rest = name.partition(".")
    return len(rank) == 17 and not rank.strip("0123456789abcdef") and rest.replace(".", "", 1).isalnum()


def rank_in(name: str) -> int:
    return int(name[1:17], 16)


def id_in(name: str) -> str:
    return name.partition(".")[2].partition(".")[0]
