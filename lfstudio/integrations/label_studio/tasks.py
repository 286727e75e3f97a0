"""Label Studio's task and annotation formats. The data keys and aliases are a stored format."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from lfstudio.core.hashing import compute_digest, hash_text
from lfstudio.core.serialization import serializable, to_dict
from lfstudio.core.taxonomy import ABSTAIN, OTHER, Taxonomy, normalize_name
from lfstudio.store.annotations import ReviewAnswer

type JsonObject = dict[str, Any]

SHORTLIST_SIZE = 5  # the candidates that precede the alphabetical list
MAX_SHOWN_VOTES = 8
_ALIAS_PREFIX = "id:"  # results carry the alias, so a rename between push and pull has no effect

# It names no intent: each task has its own options.
LABEL_CONFIG = """\
<View className="{marker}">
  <Style>
    .message {{ max-height: 30vh; overflow-y: auto; margin-bottom: 4px; }}
    .message * {{ font-size: 22px !important; line-height: 1.4 !important; }}
    .evidence {{ opacity: 0.75; margin-bottom: 8px; }}
    .evidence * {{ font-size: 14px !important; }}
    .choices {{ max-height: 56vh; overflow-y: auto; margin: 8px 0; border-bottom: 1px solid; }}
  </Style>
  <View className="message"><Text name="text" value="$text"/></View>
  <View className="evidence"><Text name="evidence" value="$evidence"/></View>
  <Filter name="find" toName="intent" hotkey="shift+f" minlength="1" placeholder="Find"/>
  <View className="choices">
    <Choices name="intent" toName="text" choice="single-radio" showInline="true" value="$options"
             required="true" requiredMessage="Choose an intent, or other if none fits."/>
  </View>
  <TextArea name="new_intent" toName="text" rows="1" editable="true"
            placeholder="Not listed? Choose other, and type the new intent here"/>
  <Collapse>
    <Panel value="$more">
      <Filter name="find_more" toName="more" hotkey="shift+m" minlength="1" placeholder="Find"/>
      <View className="choices">
        <Choices name="more" toName="text" choice="multiple" showInline="true" value="$options"/>
      </View>
    </Panel>
  </Collapse>
</View>"""


@serializable("message_id text audit=is_audit candidates held=intents votes")
@dataclass(frozen=True)
class ReviewItem:
    """A message with one version's prediction. `candidates` is in descending probability."""

    message_id: str
    text: str
    is_audit: bool
    candidates: Mapping[int, float]
    intents: tuple[int, ...] = ()
    votes: Sequence[tuple[str, int]] = ()

    @property
    def suggested_intents(self) -> tuple[int, ...]:
        """The preselected answer. An audit has none, since it would bias the reviewer."""
        if self.is_audit:
            return ()
        top_class = next(iter(self.candidates), OTHER)
        return (OTHER,) if top_class == OTHER else tuple(dict.fromkeys((top_class, *self.intents)))

    def format_shortlist(self, taxonomy: Taxonomy) -> dict[int, str]:
        """Return the top candidates' captions by id.

        An audit's are alphabetical, without probabilities, and padded with arbitrary intents,
        since a short list would reveal the prediction.
        """
        names, classes = taxonomy.names, taxonomy.classes
        if not self.is_audit:
            top = islice(self.candidates.items(), SHORTLIST_SIZE)
            return {id_: f"{names[id_]} ({probability:.0%})" for id_, probability in top}
        start = hash_text(self.message_id)
        padding = (classes[(start + offset) % len(classes)] for offset in range(SHORTLIST_SIZE))
        ids = islice(dict.fromkeys((*self.candidates, *padding)), SHORTLIST_SIZE)
        return {id_: names[id_] for id_ in sorted(ids, key=lambda id_: normalize_name(names[id_]))}


@dataclass(frozen=True)
class ReviewerResponse(ReviewAnswer):
    """An answer whose typed names are not yet resolved. Without ids or names, it is a skip."""

    typed_names: tuple[str, ...] = ()


class TaskBuilder:
    """Converts review items to Label Studio tasks for one version."""

    def __init__(self, taxonomy: Taxonomy, version: int) -> None:
        self.model_version = f"version {version}"
        self._taxonomy = taxonomy
        self._names = names = taxonomy.names
        ids = sorted(names, key=lambda id_: (id_ != OTHER, normalize_name(names[id_])))
        self._options = {id_: _build_option(id_, names[id_]) for id_ in ids}
        options_json = json.dumps(self._options)
        self.options_size = len(options_json)
        self._digest = compute_digest(self.model_version, options_json)

    def build_task(self, item: ReviewItem) -> JsonObject:
        shortlist = item.format_shortlist(self._taxonomy)
        options = [_build_option(id_, caption) for id_, caption in shortlist.items()]
        options += [option for id_, option in self._options.items() if id_ not in shortlist]
        # The collapsed panel's title lists its preselected intents, so none is confirmed unseen.
        secondary = ", ".join(self._names[id_] for id_ in item.suggested_intents[1:])
        data = {
            "text": item.text,
            "message_id": item.message_id,
            "kind": "audit" if item.is_audit else "teaching",
            "evidence": self._format_votes(item),
            "more": f"Also ticked: {secondary}" if secondary else "The message holds more intents",
            "shown": self.compute_fingerprint(item),
            "options": options,
        }
        return {"data": data, "predictions": self._build_predictions(item)}

    def compute_fingerprint(self, item: ReviewItem) -> str:
        """Hash all that a task shows. Servers store the result, so the hashed text is fixed."""
        fields = ", ".join(f"{key}={value!r}" for key, value in to_dict(item).items())
        return compute_digest(self._digest, f"Card({fields})")

    def _format_votes(self, item: ReviewItem) -> str:
        if item.is_audit:
            return "An audit: choose what you think is right. No answer is suggested."
        votes = [f"{lf} → {self._names[id_]}" for lf, id_ in item.votes if id_ != ABSTAIN]
        if len(votes) > MAX_SHOWN_VOTES:
            votes[MAX_SHOWN_VOTES:] = [f"and {len(votes) - MAX_SHOWN_VOTES} more"]
        return f"LFs that voted: {'; '.join(votes)}" if votes else "No LF voted."

    def _build_predictions(self, item: ReviewItem) -> list[JsonObject]:
        if not (ids := item.suggested_intents):
            return []
        aliases = [f"{_ALIAS_PREFIX}{id_}" for id_ in ids]
        results = [
            {"from_name": name, "to_name": "text", "type": "choices", "value": {"choices": choices}}
            for name, choices in (("intent", aliases[:1]), ("more", aliases[1:]))
            if choices
        ]
        score = round(item.candidates.get(ids[0], 0.0), 4)
        return [{"model_version": self.model_version, "score": score, "result": results}]


def parse_annotation(
    annotation: JsonObject, message_id: str, origin_prefix: str, emails: Mapping[int, str]
) -> ReviewerResponse:
    """A typed name replaces `other`, and a preselected intent that was left unchanged."""
    # A skipped task still holds the preselected answer.
    results = [] if annotation.get("was_cancelled") else annotation.get("result") or []
    results = sorted(results, key=lambda result: result.get("from_name") != "intent")
    names = [name for result in results for name in _get_values(result, "text")]
    has_typed_name = bool(names)
    ids = []
    for result in results:
        is_unchanged = result.get("from_name") == "intent" and result.get("origin") == "prediction"
        for choice in () if has_typed_name and is_unchanged else _get_values(result, "choices"):
            number = choice.removeprefix(_ALIAS_PREFIX)
            if number == choice or not number.isdecimal():
                names.append(choice)
            elif not (has_typed_name and int(number) == OTHER):
                ids.append(int(number))
    origin, user_id = f"{origin_prefix}{annotation['id']}", annotation.get("completed_by")
    reviewer = emails.get(user_id or 0, f"user {user_id}")
    updated_at = datetime.fromisoformat(annotation["updated_at"]).astimezone(UTC)
    timestamp = updated_at.isoformat(timespec="microseconds")
    return ReviewerResponse(message_id, origin, reviewer, timestamp, tuple(ids), tuple(names))


def _build_option(id_: int, caption: str) -> JsonObject:
    # Label Studio reads "$word" in a caption as a variable. An invisible word joiner prevents it.
    return {"value": caption.replace("$", "$\u2060"), "alias": f"{_ALIAS_PREFIX}{id_}"}


def _get_values(result: JsonObject, key: str) -> list[str]:
    values = (result.get("value") or {}).get(key) or []
    values = values if isinstance(values, list) else [values]
    return [value.strip() for value in values if isinstance(value, str) and value.strip()]
