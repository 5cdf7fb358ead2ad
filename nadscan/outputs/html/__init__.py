"""Render the report as one self-contained HTML file, with no scripts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, NamedTuple

import jinja2

from nadscan import __version__
from nadscan.core.flow import SECOND_US
from nadscan.core.formatting import pluralise, printable, to_datetime
from nadscan.incidents.hosts import describe_machine, hosts_at_risk, risks
from nadscan.incidents.incident import Incident, in_order_of_time
from nadscan.outputs.alert import Alert, to_alerts
from nadscan.outputs.chart import ROUND_STEPS_S, Chart, build_chart
from nadscan.outputs.closing import closing_lines
from nadscan.outputs.formats.fields import as_text, values_for
from nadscan.outputs.html.contacts import pictures
from nadscan.outputs.summary import summarise
from nadscan.outputs.verdict import in_reading_order, verdict_on
from nadscan.pipeline.result import ScanResult

_MAX_COLUMNS, _MAX_TICKS = 240, 7
_MAX_OPENED = 5  # Further incidents show their evidence on a click.
_MAX_SOURCES, _MAX_IN_NOTEBOOK, _MAX_PICTURES = 10, 20, 100
_MIN_PERCENT = 0.5


class _Marker(NamedTuple):
    left: float  # This and the width are percentages of the timeline.
    width: float
    alert: Alert


def render_html(result: ScanResult) -> str:
    alerts = to_alerts(result)
    html = _template("report.html").render(
        verdict=verdict_on(result),
        **_sections(result, alerts),
        version=__version__,
        summary=summarise(result),
        unit=result.unit,
        overview=list(closing_lines(result)),
        problems=result.inputs.problems,
        timeline=result.traffic.flows and _timeline(result, alerts),
        max_opened=_MAX_OPENED,
    )
    return html + "\n"


def render_for_notebook(result: ScanResult) -> str:
    """Return a fragment without styles, which takes on those of the notebook."""
    alerts = to_alerts(replace(result, incidents=in_reading_order(result.incidents)))
    return _template("notebook.html").render(
        verdict=verdict_on(result),
        alerts=alerts[:_MAX_IN_NOTEBOOK],
        total=len(alerts),
        problems=result.inputs.problems,
    )


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(printable=printable, pluralise=pluralise, as_text=as_text)
    environment.filters["grouped"] = "{:,}".format
    return environment.get_template(name, globals={"values_for": values_for})


def _sections(result: ScanResult, alerts: Sequence[Alert]) -> dict[str, Any]:
    by_host: dict[bytes | None, list[Incident]] = {
        key: [] for key in hosts_at_risk(result.incidents)
    }
    own, leads, others = list[Alert](), list[Alert](), list[Alert]()
    background, by_source = defaultdict[str, list[Alert]](list), defaultdict[str, list[Alert]](list)
    for incident, alert in zip(result.incidents, alerts, strict=False):
        if incident.host_key in by_host:
            by_host[incident.host_key].append(incident)
        elif incident.is_lead or incident.activity.direction.is_from_inside:
            (leads if incident.is_lead else own).append(alert)
        else:
            (background[alert.class_name] if incident.is_background else others).append(alert)
            if alert.source.ip:
                by_source[alert.source.ip].append(alert)
    sources = sorted(by_source.items(), key=lambda pair: -sum(alert.flows for alert in pair[1]))
    return {
        "machines": list(_hosts(result, list(map(in_order_of_time, by_host.values())), alerts)),
        "own": own,
        "leads": leads,
        "others": [*others, *alerts[len(result.incidents) :]],
        "background": background,
        "sources": sources[:_MAX_SOURCES] if len(sources) > 1 else [],
    }


def _hosts(
    result: ScanResult, hosts: list[list[Incident]], alerts: Sequence[Alert]
) -> Iterator[dict[str, Any]]:
    risk, by_id = risks(result.incidents), {alert.id: alert for alert in alerts}
    drawn = chain(pictures(result, hosts[:_MAX_PICTURES]), repeat(None))
    for own, picture in zip(hosts, drawn, strict=False):
        yield {
            "title": describe_machine(own),
            "risk": risk[own[0].host_key or b""],
            "alerts": [replace(by_id[one.id], evidence=one.evidence) for one in own],
            "picture": picture,
            "ticks": picture and list(_ticks(picture.chart)),
        }


def _timeline(result: ScanResult, alerts: Sequence[Alert]) -> dict[str, Any]:
    chart = build_chart(result.traffic.starts, _MAX_COLUMNS)
    lanes: dict[tuple[str, str], list[_Marker]] = {}
    for incident, alert in zip(result.incidents, alerts, strict=False):
        times_us = incident.activity.first_us, incident.activity.last_us
        left, right = (100 * chart.position(time_us) / len(chart.counts) for time_us in times_us)
        width = max(right - left, _MIN_PERCENT)
        lane = lanes.setdefault((alert.class_name, alert.severity), [])
        lane.append(_Marker(min(left, 100 - width), width, alert))
    step_us = chart.step_s * SECOND_US
    return {
        "chart": chart,
        "peak": int(chart.counts.max()),
        "bars": [
            (column, int(count), to_datetime(chart.first_us + column * step_us))
            for column, count in enumerate(chart.counts)
            if count
        ],
        "lanes": list(lanes.items()),
        "ticks": list(_ticks(chart)),
    }


def _ticks(chart: Chart) -> Iterator[tuple[float, str]]:
    span_us = chart.end_us - chart.first_us
    step_s = next(s for s in ROUND_STEPS_S if span_us <= _MAX_TICKS * s * SECOND_US)
    time_format = "%H:%M:%S" if step_s < 60 else "%H:%M" if step_s < 6 * 3600 else "%b %d %H:%M"
    step_us = step_s * SECOND_US
    for time_us in range(-(-chart.first_us // step_us) * step_us, chart.end_us, step_us):
        label = to_datetime(time_us).strftime("%Y-%m-%d" if step_s >= 86_400 else time_format)
        yield 100 * (time_us - chart.first_us) / span_us, label
