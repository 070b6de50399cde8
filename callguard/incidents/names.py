"""Normalisation of names and titles, for comparison and search."""

import unicodedata


def fold_case(text: str) -> str:
    """Return `text` in a form that is equal for every letter case and Unicode composition."""
    encodable = text.encode(errors="replace").decode()  # SQLite rejects the surrogates of an undecodable file name.
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", encodable).casefold())


def create_search_key(text: str) -> str:
    """Return `fold_case(text)` without diacritics."""
    return "".join(character for character in fold_case(text) if not unicodedata.combining(character))
