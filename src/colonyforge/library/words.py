"""What the built-in forges can tell about words, beyond what the claim check needs."""

from colonyforge.grounding.words import FUNCTION_WORDS, is_chinese, is_english, names, terms, words

__all__ = ["FUNCTION_WORDS", "is_chinese", "is_english", "names", "terms", "words"]
