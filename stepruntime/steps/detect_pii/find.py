"""Finds private data in a transcript. A miss leaks and a false hit only mutes, so doubt matches."""

from collections.abc import Collection, Sequence

from stepruntime.steps.detect_pii.emails import find_emails
from stepruntime.steps.detect_pii.numbers import find_numbers
from stepruntime.steps.detect_pii.terms import find_terms
from stepruntime.steps.detect_pii.tokens import Match, Word, tokenize


def find_pii(
    words: Sequence[Word], categories: Collection[str], terms: Sequence[str], language: str | None
) -> list[Match]:
    """Return the matches by their first word. Those of different categories may overlap."""
    tokens = tokenize(words)
    matches = set(find_terms(tokens, terms))
    if "email" in categories:
        matches.update(find_emails(tokens))
    if "phone" in categories or "card" in categories:
        matches.update(find_numbers(words, tokens, categories, language or "en"))
    return sorted(matches, key=lambda match: (match.first, match.last, match.category))
