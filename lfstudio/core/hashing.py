"""Content hashes. Stored projects contain their values, so the algorithms can't change."""

import xxhash


def hash_text(text: str) -> int:
    """Return a text's key: 63 bits, to fit SQLite's and NumPy's signed integers."""
    return xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass")) >> 1


def compute_digest(*parts: str | bytes) -> str:
    """Return 32 hex digits. Parts are length-prefixed, so ("ab", "c") differs from ("a", "bc")."""
    hasher = xxhash.xxh3_128()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        hasher.update(len(data).to_bytes(8))
        hasher.update(data)
    return hasher.hexdigest()
