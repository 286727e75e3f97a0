"""Text processing without an encoder: tokens, phrases, language and personal details."""
