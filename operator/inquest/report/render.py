"""The two formats. Each escapes every value by default, so a template cannot forget to."""

import re
from collections.abc import Callable
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from inquest.report import text
from inquest.report.exhibits import Exhibits
from inquest.report.story import Story
from inquest.resource.investigation import Investigation


def html(investigation: Investigation, exhibits: Exhibits) -> str:
    return _rendered("page.html", text.inert, investigation, exhibits)


def markdown(investigation: Investigation, exhibits: Exhibits) -> str:
    page = _rendered("post-mortem.md", text.markdown, investigation, exhibits)
    return re.sub(r"\n{3,}", "\n\n", page)


def _rendered(template: str, escape: Callable[[str], str], investigation: Investigation, exhibits: Exhibits) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("inquest.report"),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else _final(escape, str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["web_address"] = lambda url: bool(url and re.match(r"https?://", url))
    environment.filters |= {
        "rate": lambda lines: f"{lines:,.0f}" if lines >= 10 else f"{lines:.2g}",
        "cost": text.cost,
        "pieces": text.pieces,
        "verbatim": Markup,
        "code": lambda value: Markup(text.code(value)),
        "cell": lambda value: Markup(re.sub(r"\\?\|", r"\\|", text.markdown(value))),
        "destination": lambda url: Markup(quote(url, safe=":/?&=%#+,;@")),
        "mermaid": lambda name: Markup(re.sub(r"[^A-Za-z0-9.-]", lambda found: f"#{ord(found[0])};", name)),
    }
    story = Story(investigation, exhibits)
    page = environment.get_template(template).render(story=story, status=investigation.status, exhibits=exhibits)
    return page.strip() + "\n"


def _final(escape: Callable[[str], str], value: str) -> str:
    """Jinja escapes for HTML whatever is not marked as safe."""
    return Markup(escape(value)) if escape is text.markdown else escape(value)
