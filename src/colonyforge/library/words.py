"""What the built-in forges can tell about words, beyond what the claim check needs."""

from colonyforge.grounding.words import FUNCTION_WORDS, is_chinese, names, terms, words

__all__ = ["FUNCTION_WORDS", "is_chinese", "is_english", "names", "terms", "words"]


def is_english(text: str) -> bool:
    """Function words are half of English prose. A few Latin words get the benefit of the doubt."""
    found = words(text[:20_000])
    if is_chinese(text[:20_000]):
        return False
    if len(found) < 12:
        return all(word.isascii() for word in found)
    return sum(word in FUNCTION_WORDS and len(word) > 1 for word in found) >= 0.12 * len(found)
