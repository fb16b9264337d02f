"""Help for a word that was mistyped."""

from collections.abc import Iterable
from difflib import get_close_matches


def hint(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """The end of a message that refuses `word`."""
    spellings = {each.casefold(): each for each in known}
    guesses = get_close_matches(word.casefold(), spellings, 1)
    return f"did you mean {spellings[guesses[0]]}?" if guesses else otherwise
