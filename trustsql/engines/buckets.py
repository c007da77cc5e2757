"""A hash table of texts that SQL can read as a constant, for `position_in`."""

from functools import lru_cache
from hashlib import md5

_TEXTS_PER_BUCKET = 32


@lru_cache(maxsize=64)
def buckets(texts: tuple[str, ...]) -> list[str]:
    """Each bucket lists its texts as an MD5 digest and a position. The digest picks the bucket."""
    found = [""] * (len(texts) // _TEXTS_PER_BUCKET + 1)
    for position, text in enumerate(texts):
        digest = md5(text.encode(), usedforsecurity=False).hexdigest()
        found[int(digest[:8], 16) % len(found)] += f"{digest}{position:07},"
    return found
