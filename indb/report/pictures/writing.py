"""Writing a model's tree or curves to a file, in the format that the file's name asks for."""

from indb.catalog.model import Model
from indb.core.errors import UsageError
from indb.core.sections import counted
from indb.model.curves import Curves
from indb.model.exhibits import TreeDiagram, find_exhibit
from indb.report import files
from indb.report.charts import label_text
from indb.report.curves import curves_sheet
from indb.report.pictures.cards import caption, cards, full_depth, picture_width, slide_depth
from indb.report.pictures.dot import dot_text
from indb.report.pictures.drawing import draw_tree, lacks_letters

MAX_BOXES_ACROSS = 128


def write_picture(model: Model, name: str, depth: int | None, replace: bool) -> list[str]:
    """Write the picture, and return the sentences to show the user."""
    exhibits = model.predictor.exhibits()
    if curves := find_exhibit(Curves, exhibits):
        return _write_curves(model, curves, name, depth, replace)
    if (tree := find_exhibit(TreeDiagram, exhibits)) is None:
        cause = f"{model.name} is not a single tree, so it has no picture."
        raise UsageError(cause, "Use indb report, or fit a tree such as --algorithm cart.")
    path = files.checked_path(name, "--picture", (".svg", ".png", ".dot"), replace)
    root, suffix = tree.root, path.suffix.lower()
    if depth is None:
        depth = full_depth(root) if suffix == ".dot" else slide_depth(root)
    if suffix != ".dot" and picture_width(root, depth) > MAX_BOXES_ACROSS:
        cause = f"The picture would be {picture_width(root, depth):,} boxes wide, and the most is {MAX_BOXES_ACROSS}."
        raise UsageError(cause, "Give a smaller --depth, or write a .dot file.")
    is_whole, size = picture_width(root, depth) == root.leaves, model.predictor.size()
    part = "the tree" if is_whole else "the top of the tree"
    title = f"{label_text(model.reference, 60)}: {part} for {label_text(model.target.name, 60)} ({size})"
    top, notes = cards(root, model.target, depth), []
    if suffix == ".dot":
        content = dot_text(top, title).encode()
    else:
        content = draw_tree(top, title, caption(root, model.target, model.predictor.rule), suffix)
    files.write(path, content, "--picture")
    if depth < full_depth(root):
        levels = counted(depth, "level")
        notes.append(f"It shows {levels} of splits, of {full_depth(root)}. For more, give --depth.")
    if suffix == ".png" and lacks_letters(top, title):
        notes.append("Its font lacks some of the letters. An .svg file shows them all.")
    return [f"Wrote {path}.", *notes]


def _write_curves(model: Model, curves: Curves, name: str, depth: int | None, replace: bool) -> list[str]:
    if depth is not None:
        raise UsageError(f"--depth applies to trees, and {model.name} has curves.", "Drop it.")
    path = files.checked_path(name, "--picture", (".svg", ".png"), replace)
    title = f"{label_text(model.reference, 40)}: what each column adds to {label_text(curves.quantity, 60)}"
    files.write(path, curves_sheet(curves, title, path.suffix.lower()), "--picture")
    return [f"Wrote {path}."]
