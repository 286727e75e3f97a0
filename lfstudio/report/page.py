"""The report's contents, and their rendering as one self-contained HTML file."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lfstudio.core.formatting import format_count, truncate_text
from lfstudio.core.intervals import ProportionEstimate
from lfstudio.core.serialization import dump_json
from lfstudio.core.taxonomy import Intent
from lfstudio.report.message_views import QUOTE_LENGTH, MapColouring, MapPoints, quote_text
from lfstudio.store.annotations import IntentOrigin, IntentProposal

_MAX_BYTES = 10_000_000
# The number of names and quotes is bounded. They are truncated further until the page fits.
_TEXT_LENGTHS = (QUOTE_LENGTH, 80, 30)
_MAX_VISIBLE_ROWS = 28  # 30 with `other` and the unlabelled messages
_STYLES = ("tokens.css", "charts.css", "report.css")
_SCRIPTS = ("charts.js", "map.js", "explore.js", "report.js")
_DISCOVERY_METHODS = ("graph", "n-grams", "phrase groups", "NMF")
_METHOD_TITLES = {
    "": "Given, not discovered",
    "graph": "Neighbour graph",
    "selection": "Selected in the studio",
    "n-grams": "N-grams",
    "phrase groups": "Phrase groups",
    "NMF": "NMF topics",
    "LSA": "LSA topics",
    "LDA": "LDA topics",
    "k-means": "K-means clusters",
}


@dataclass(frozen=True)
class ReportIntent:
    """`flag` says why discovery doubts that this is a request. `precision` comes from audits."""

    intent: Intent
    message_count: int
    samples: Sequence[str] = ()
    flag: str = ""
    precision: ProportionEstimate | None = None


@dataclass(frozen=True)
class ReportTheme:
    """Intents, largest first. A theme of one intent is shown as that intent."""

    name: str
    rows: Sequence[ReportIntent]

    @property
    def message_count(self) -> int:
        return sum(row.message_count for row in self.rows)


@dataclass
class MethodContribution:
    method: str
    intents: list[str] = field(default_factory=list)
    message_count: int = 0
    proposal_count: int = 0


@dataclass(frozen=True)
class ReportLabels:
    """A version's metrics. `precision` is that of its labels on audits; `caveats` qualify it."""

    created: datetime
    themes: Sequence[ReportTheme]
    other_count: int
    abstained_count: int
    precision: ProportionEstimate
    caveats: Sequence[str]
    analysis: Any
    contributions: Sequence[MethodContribution]
    proposals: Sequence[IntentProposal]


@dataclass(frozen=True)
class Report:
    """`labels` is None before there are intents. Only templates read other features' results.

    `typical_texts` has the first text of each proposal and finding, by text key.
    """

    project: str
    labels: ReportLabels | None
    exploration: Any
    expansion: Any
    points: MapPoints
    colourings: Mapping[str, MapColouring]
    typical_texts: Mapping[int, str]


def render_report(report: Report) -> bytes:
    style, script = _read_static_files(_STYLES), _read_static_files(_SCRIPTS)
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    for length in _TEXT_LENGTHS:
        template = _create_environment(length).get_template("report.html")
        page = template.render(report=report, style=style, script=script, script_hash=script_hash)
        content = page.encode(errors="replace")
        if len(content) < _MAX_BYTES:
            break
    return content


def group_by_theme(rows: Sequence[ReportIntent]) -> list[ReportTheme]:
    """Return the themes, largest first. Those beyond _MAX_VISIBLE_ROWS share the last row."""
    rows_by_theme: dict[str | int, list[ReportIntent]] = defaultdict(list)
    for row in _sort_by_size(rows):
        rows_by_theme[row.intent.theme or row.intent.id].append(row)
    themes = [ReportTheme(members[0].intent.theme, members) for members in rows_by_theme.values()]
    themes.sort(key=lambda theme: -theme.message_count)
    if len(themes) > _MAX_VISIBLE_ROWS:
        overflow = [row for theme in themes[_MAX_VISIBLE_ROWS - 1 :] for row in theme.rows]
        themes[_MAX_VISIBLE_ROWS - 1 :] = [ReportTheme("Smaller intents", _sort_by_size(overflow))]
    return themes


def can_expand_themes(themes: Sequence[ReportTheme]) -> bool:
    return sum(len(theme.rows) + (len(theme.rows) > 1) for theme in themes) <= _MAX_VISIBLE_ROWS


def count_contributions(
    rows: list[ReportIntent], origins: Mapping[int, IntentOrigin], proposals: list[IntentProposal]
) -> list[MethodContribution]:
    """Order by message count. The methods that discovery tried are listed even if they add none."""
    by_method: dict[str, MethodContribution] = {}
    if proposals or any(origin.origin == "discovered" for origin in origins.values()):
        by_method = {method: MethodContribution(method) for method in _DISCOVERY_METHODS}
    for row in sorted(rows, key=lambda row: -row.message_count):
        method = origins[row.intent.id].method if row.intent.id in origins else ""
        contribution = by_method.setdefault(method, MethodContribution(method))
        contribution.intents.append(row.intent.name)
        contribution.message_count += row.message_count
    for method in (proposal.method for proposal in proposals):
        by_method.setdefault(method, MethodContribution(method)).proposal_count += 1
    return sorted(by_method.values(), key=lambda contribution: -contribution.message_count)


def _sort_by_size(rows: Sequence[ReportIntent]) -> list[ReportIntent]:
    return sorted(rows, key=lambda row: (-row.message_count, row.intent.name))


def _format_percent(fraction: float) -> str:
    """Only 0 and 1 are shown as 0% and 100%."""
    if 0 < fraction < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= fraction < 1 else f"{fraction:.1%}"


def _read_static_files(names: Sequence[str]) -> str:
    directory = files("lfstudio.report") / "static"
    return "\n".join((directory / name).read_text(encoding="utf-8") for name in names)


def _create_environment(text_length: int) -> Environment:
    loader = PackageLoader("lfstudio.report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters.update(
        percent=_format_percent,
        number="{:,}".format,
        format_count=format_count,
        quote_text=cache(partial(quote_text, length=text_length)),
        truncate_text=lambda text: truncate_text(text, text_length),
        method_title=lambda method: _METHOD_TITLES.get(method, method),
        can_expand_themes=can_expand_themes,
    )
    environment.policies["json.dumps_function"] = dump_json
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment
