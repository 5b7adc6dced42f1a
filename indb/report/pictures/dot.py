"""A tree in the language of Graphviz."""

from indb.report.pictures.cards import TreeCard


def _quoted(*lines: str) -> str:
    """Quote lines as a label. The ampersand is escaped, because Graphviz reads entities such as &lt; in any label."""
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def dot_text(root: TreeCard, title: str) -> str:
    lines = [
        f"graph [label={_quoted(title)}, labelloc=t, ordering=out, fontname=Helvetica];",
        'node [shape=box, style="rounded,filled", color="#6b7580", fontname=Helvetica];',
    ]
    for card in root.descendants():
        label = _quoted(*card.heading, *card.facts, *card.verdict)
        lines.append(f'{card.number} [label={label}, fillcolor="{card.fill}"];')
        lines += [f"{card.number} -> {child.number};" for child in card.children]
    return "digraph tree {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"
