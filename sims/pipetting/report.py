"""Writes the report of a run as one HTML page that needs no script, no font and no network."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from html import escape
from itertools import islice

from sims.files.outputs import ReportKind
from sims.pipetting.ledger import Ledger
from sims.pipetting.manifest import Labware, Manifest, Resource, Vessel, Waste, plain
from sims.pipetting.outcome import Outcome, well_rows
from sims.pipetting.wells import pitch, top_of, well_named

CONFIRMATION = "A dry run does not replace the human confirmation that the manifest requires."
MOST_TABLE_ROWS = 2000
PAGE = ReportKind("the report of a dry run", rb"(?s)<!doctype html>.*<title>Dry run ")

_STYLE = """
:root { color-scheme: light dark; --page: #fff; --ink: #1c2430; --faint: #5b6675; --line: #c4ccd6;
  --deck: #eef1f5; --liquid: #0b62c4; --tip: #566273; --ok: #17753a; --warning: #a15c00; --error: #c0262d }
@media (prefers-color-scheme: dark) { :root { --page: #14181e; --ink: #e6eaf0; --faint: #9aa6b6;
  --line: #434d5b; --deck: #1f252e; --liquid: #5aabff; --tip: #a8b3c2; --ok: #5fd08a; --warning: #f0b24a;
  --error: #ff7b7f } }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 84rem; margin: 2rem auto; padding: 0 1.25rem;
  background: var(--page); color: var(--ink) }
h1 { font-size: 1.5rem; margin: 0 } h2 { font-size: 1.1rem; margin: 1.75rem 0 .5rem }
h1, li { overflow-wrap: anywhere } p { margin: .35rem 0 } .note { color: var(--faint) }
.ok { color: var(--ok) } .warning { color: var(--warning) } .error { color: var(--error) }
.decks { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr));
  gap: 0 1.5rem }
svg { width: 100%; display: block } svg text { fill: var(--ink) } .deck { fill: var(--deck) }
.box, .empty { fill: var(--page); stroke: var(--line); stroke-width: .4 } .box { stroke: var(--faint) }
.liquid { fill: var(--liquid); stroke: var(--liquid); stroke-width: .4 } .tip { fill: var(--tip) }
.failing { fill: transparent; stroke: var(--error); stroke-width: 2 }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem 1.5rem .2rem 0; border-bottom: 1px solid var(--line); text-align: left }
.wells :is(th, td):is(:nth-child(2), :nth-child(3)),
.steps :is(th, td):is(:nth-child(6), :nth-child(7)) { text-align: right }
"""


def render(outcome: Outcome, warnings: Sequence[object] = ()) -> bytes:
    """Return the page for a run. `warnings` are those from checking the manifest."""
    manifest, ledger, size = outcome.manifest, outcome.ledger, outcome.manifest.deck.size_mm
    error_first = sorted(outcome.findings, key=lambda each: each[0].severity != "error")[:MOST_TABLE_ROWS]
    items = [f'<li class="{hazard.severity}">{escape(line)}</li>' for hazard, line in error_first]
    if rest := len(outcome.findings) - len(error_first):
        kind = "findings" if error_first[-1][0].severity == "error" else "warnings"
        items.append(f'<li class="note">and {rest} more {kind}</li>')
    items += [f'<li class="warning">{escape(str(each))}</li>' for each in warnings]
    # The order is reversed so that each well keeps its first error.
    failing = {
        hazard.well: line for hazard, line in error_first[::-1] if hazard.severity == "error" and hazard.well
    }
    verdict = '<b class="ok">Passed:</b>' if outcome.ok else '<b class="error">Failed:</b>'
    columns = ("Row", "ID", "Source", "Destination", "Tip", "Volume (µL)", "Starts at", "Result")
    page = f"""{_head(f"Dry run of {manifest.protocol_id}", outcome.subject)}
<p>{verdict} {escape(outcome.summary)}.</p>
<p class="note">{CONFIRMATION}</p>
{f"<h2>Findings</h2><ul>{''.join(items)}</ul>" if items else ""}
<div class="decks">
<section><h2>Before</h2>{_deck(manifest, Ledger(manifest), "before", {})}</section>
<section><h2>After</h2>{_deck(manifest, ledger, "after", failing)}</section>
</div>
<p class="note">{escape(manifest.deck.name)}, {plain(size.x)} &times; {plain(size.y)} mm, to scale,
from above, with each A1 at the top left. A stronger blue is a fuller well, a grey dot is a tip,
and a red ring marks a well where a transfer failed. Point at a well for its contents.</p>
<h2>Wells that changed</h2>
{_table("wells", ("Well", "Before (µL)", "After (µL)", "Contents, by starting well"), well_rows(ledger))}
<h2>Transfers</h2>
{_table("steps", columns, outcome.transfers)}
</html>
"""
    return page.encode(errors="backslashreplace")


def render_refusal(subject: str, cause: str) -> bytes:
    """Return the page for a run that could not start."""
    causes = "".join(f"<li>{escape(line)}</li>" for line in cause.splitlines())
    return f"""{_head("Dry run refused", subject)}
<p><b class="error">Failed:</b> the run could not start.</p>
<ul class="error">{causes}</ul>
</html>
""".encode(errors="backslashreplace")


def _head(title: str, subject: str) -> str:
    now = datetime.now().astimezone()
    time = f'<time datetime="{now.isoformat(timespec="seconds")}">{now:%Y-%m-%d %H:%M %Z}</time>'
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{_STYLE}</style>
<h1>{escape(title)}</h1>
<p>{escape(subject)}, run on {time}</p>"""


def _table(name: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        start = '<tr class="error">' if cells[-1] == "failed" else "<tr>"
        return start + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    remaining = iter(rows)
    body = "".join(line("td", row) for row in islice(remaining, MOST_TABLE_ROWS))
    rest = list(remaining)
    failed = [row for row in rest if row[-1] == "failed"][:MOST_TABLE_ROWS]
    body += "".join(line("td", row) for row in failed)
    also = f", and {len(failed)} more that failed" if failed else ""
    is_cut = len(rest) > len(failed)
    cut = f'<p class="note">Only the first {MOST_TABLE_ROWS} are listed{also}.</p>' if is_cut else ""
    return f'<div class="scroll"><table class="{name}">{line("th", headings)}{body}</table></div>{cut}'


def _deck(manifest: Manifest, ledger: Ledger, when: str, failing: Mapping[str, str]) -> str:
    """Draw the deck from above as SVG, in mm. SVG's y runs down the page, so the deck's y is negated."""
    width, depth = float(manifest.deck.size_mm.x), float(manifest.deck.size_mm.y)
    occupied: dict[str, list[str]] = {resource.name: [] for resource in manifest.resources}
    for address in (*ledger.wells, *ledger.racked):
        occupied[address.partition(":")[0]].append(address)
    shapes = [f'<rect class="deck" y="{-depth:g}" width="{width:g}" height="{depth:g}"/>']
    for resource in sorted(manifest.resources, key=lambda resource: resource.location_mm.z):
        shapes.append(_box(resource))
        if not isinstance(resource, Waste):
            shapes.append(_empty_wells(resource, f"{when}-{resource.name}"))
            shapes += (_occupied(resource, address, ledger) for address in occupied[resource.name])
        shapes.append(_label(resource))
    labware = {each.name: each for each in manifest.labware}
    for address, line in failing.items():
        shapes.append(_well_at(labware[address.partition(":")[0]], address, 'class="failing"', line))
    frame = f'viewBox="-1 {-depth - 1:g} {width + 2:g} {depth + 2:g}"'
    return "\n".join((f'<svg {frame} role="img" aria-label="The deck {when} the run">', *shapes, "</svg>"))


def _box(resource: Resource) -> str:
    at, size = resource.location_mm, resource.size_mm
    return f'<rect class="box" x="{at.x}" y="{-at.y - size.y}" width="{size.x}" height="{size.y}" rx="2"/>'


def _label(resource: Resource) -> str:
    """Put the label in the labware's own front margin, where no neighbour can hide it."""
    at, size = resource.location_mm, resource.size_mm
    # The font is at most 7 mm high, and a third of the labware's depth. The factor 1.6 makes the name fit the
    # width, if a character is about 0.6 times as wide as it is high.
    height = min(7, float(size.x) * 1.6 / len(resource.name), float(size.y) / 3)
    place = f'x="{top_of(resource).x:g}" y="{-float(at.y) - height / 4:g}" font-size="{height:g}"'
    return f'<text {place} text-anchor="middle">{escape(resource.name)}</text>'


def _empty_wells(labware: Labware, name: str) -> str:
    """Draw the wells as an SVG pattern, since a grid can have too many wells to draw one by one."""
    (across, along), middle = pitch(labware), top_of(labware)
    width, depth = across * labware.grid.columns, along * labware.grid.rows
    corner = f'x="{middle.x - width / 2:g}" y="{-middle.y - depth / 2:g}"'
    well = _well(labware, across / 2, along / 2, 'class="empty"')
    return (
        f'<pattern id="{escape(name)}" {corner} width="{across:g}" height="{along:g}" '
        f'patternUnits="userSpaceOnUse">{well}</pattern>'
        f'<rect {corner} width="{width:g}" height="{depth:g}" fill="url(#{escape(name)})"/>'
    )


def _occupied(labware: Labware, address: str, ledger: Ledger) -> str:
    """Draw the tip or the liquid at an address."""
    if not isinstance(labware, Vessel):
        return _well_at(labware, address, 'class="tip"', address)
    liquid = ledger.wells[address]
    if not liquid.volume:
        return ""
    # The opacity starts at 0.15, so that a nearly empty well still shows, and is 1 for a full well.
    strength = 0.15 + 0.85 * float(liquid.volume / labware.grid.well_capacity_uL)
    title = f"{address}: {plain(liquid.volume)} µL ({liquid.describe(ledger.origins)})"
    return _well_at(labware, address, f'class="liquid" fill-opacity="{strength:.2f}"', title)


def _well_at(labware: Labware, address: str, style: str, title: str) -> str:
    well = well_named(labware, address.partition(":")[2])
    assert well
    return _well(labware, well.mouth.x, -well.mouth.y, style, title)


def _well(labware: Labware, x: float, y: float, style: str, title: str = "") -> str:
    """Draw a well as a circle, or as a trough if it is in a reservoir."""
    # A well is drawn at 80% of the distance between wells, which leaves a gap between neighbours.
    width, depth = (0.8 * each for each in pitch(labware))
    if labware.kind != "reservoir":
        width = depth = min(width, depth)
    radius = min(2, width / 2) if labware.kind == "reservoir" else width / 2
    place = (
        f'x="{x - width / 2:g}" y="{y - depth / 2:g}" width="{width:g}" height="{depth:g}" rx="{radius:g}"'
    )
    return f"<rect {style} {place}>{f'<title>{escape(title)}</title>' if title else ''}</rect>"
