"""spaCy's rule-based tokenizers. Run as a script, it prints one language's rules as JSON.

Importing spaCy imports torch wherever that is installed, and a process that hides torch from spaCy
can't load a transformer pipeline afterwards. So the rules are exported by a child process.
"""

import json
import sys
from typing import Any


def load_tokenizer(language: str) -> Any:
    """Return the `spacy.tokenizer.Tokenizer` of a language code."""
    import spacy

    # Japanese, Korean, Thai and Vietnamese would otherwise each need a segmenter installed.
    config = {"nlp": {"tokenizer": {"@tokenizers": "spacy.Tokenizer.v1"}}}
    return spacy.blank(language, config=config).tokenizer


def export_rules(language: str) -> dict[str, Any] | None:
    """Return the stop words, special cases and affix patterns, or None for an unknown language."""
    from spacy.util import get_lang_class

    try:
        tokenizer = load_tokenizer(language)
    except ImportError, AttributeError:
        return None
    return {
        "stop_words": sorted(get_lang_class(language).Defaults.stop_words),
        # Norms expand contractions, so that "can't", "cant" and "can not" are the same words.
        "special_cases": {
            word: [
                (token.norm_ if token.norm_.isalpha() else token.text, len(token))
                for token in tokenizer(word)
            ]
            for word in tokenizer.rules
            if word.islower() and word.replace("'", "").isalnum()
        },
        "patterns": {
            name: method.__self__.pattern if (method := getattr(tokenizer, name)) else "(?!)"
            for name in ("prefix_search", "suffix_search", "infix_finditer", "token_match")
        },
    }


if __name__ == "__main__":
    sys.modules["torch"] = None  # type: ignore[assignment]
    print(json.dumps(export_rules(sys.argv[1])))
