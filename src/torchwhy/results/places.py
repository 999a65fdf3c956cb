"""A line of the user's code, as the answers give it."""

from torchwhy.results.explanation import Where
from torchwhy.trace.run import Site
from torchwhy.wording import last_folders


def where_of(site: Site | None) -> Where | None:
    return Where(site.file, site.line, site.source or None, site.function) if site else None


def line_name(where: Where) -> str:
    code = f"in {where.function}" if where.function else where.source or ""
    return f"{last_folders(where.file)}:{where.line}  {code}".rstrip()
