"""Telling a text's language, so that a release never claims one that its texts are not in."""

from collections import Counter
from functools import cache
from typing import Any

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Annotation

_SURE = 0.99
_TEXTS_TO_JUDGE = 12


def is_english(text: str, wanted: str) -> bool:
    """A model may ignore the language that it was asked for, and follow the language of its prompt.

    Return False for a `wanted` language that the identifier does not know.
    """
    if wanted not in _identifier().nb_classes:
        return False
    language, probability = _identifier("en", wanted).classify(text)
    return bool(language == "en" and probability >= _SURE)


class LanguageCheck:
    """Stops a build at its first texts if own templates write another language than the config's English."""

    def __init__(self, config: BuildConfig) -> None:
        has_own = config.annotation.prompts or any(mode.template for mode in config.modes.values())
        self._is_due = bool(has_own) and config.language.code == "en"
        self._texts: set[str] = set()

    def add(self, annotation: Annotation) -> None:
        if not self._is_due:
            return
        self._texts.update(pair.text for pair in annotation.pairs if pair.text)
        # The English rules may have refused every text, and a loss keeps its text after the target's name.
        self._texts.update(
            loss.label.partition(": ")[2] for loss in annotation.losses if loss.level == "pair"
        )
        if len(self._texts) < _TEXTS_TO_JUDGE:
            return
        self._is_due = False
        ((language, count),) = Counter(_identifier().classify(text)[0] for text in self._texts).most_common(1)
        # `zxx` is the code for text that is in no language.
        if language not in ("en", "zxx") and count >= 0.9 * len(self._texts):
            raise OcsodError(
                f"Your templates write texts such as '{min(self._texts)}', but the config's language is "
                f'English. Set `language = "{language}"`, or the right code, at the top of the config.'
            )


@cache
def _identifier(*languages: str) -> Any:
    """With no `languages`, it chooses among all that it knows. It takes a second to load."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    if languages:
        identifier.set_languages(list(languages))
    return identifier
