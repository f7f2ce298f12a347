"""Parse XML without expanding entities."""

from __future__ import annotations

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from mmlabelcheck.formats.common.limits import MOST_XML_DEPTH, OverLimit


def parse_xml(data: bytes) -> tuple[Element, dict[Element, int]]:
    """The tree and each element's line. Expat is driven directly to refuse entities."""
    builder, parser = TreeBuilder(), expat.ParserCreate(namespace_separator='}')
    lines: dict[Element, int] = {}
    depth = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > MOST_XML_DEPTH:
            raise OverLimit(f'XML nested more than {MOST_XML_DEPTH} deep')
        lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse(*declaration: object) -> None:
        raise OverLimit('it declares XML entities, which are not expanded')

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse
    parser.Parse(data, True)
    return builder.close(), lines
