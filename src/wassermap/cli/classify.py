"""wassermap classify"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from wassermap.cli.lots import LibraryFile, Scans, TableFile, check_files, reads_scans, show
from wassermap.cli.shared import deliver, say


@reads_scans
def classify(
    file: LibraryFile,
    spectra: Scans,
    *,
    method: Annotated[str, Option(metavar="NAME", help="svm, knn or plsda.")] = "svm",
    output: TableFile = None,
    confusion: Annotated[
        Path | None, Option(metavar="FILE", help="The confusion matrix, as a table.")
    ] = None,
    reading: dict[str, Any],
) -> None:
    """Name the origin, or other class, of new scans, or say that it is none of these.

    Example: wassermap classify lots.wml new-scans/ -o origins.csv
    """
    import wassermap as wm
    from wassermap.display import aligned
    from wassermap.io.write import TABLE_ENDINGS

    check_files(file, spectra, reading, (output, TABLE_ENDINGS), (confusion, TABLE_ENDINGS))
    library = wm.Library.load(file)
    scans = library.read_scans(spectra, **reading)
    classifier = library.classifier(method=method)
    classes = classifier.predict(scans)
    say(*scans.notes, str(classifier), "")
    show(classes, output, lambda: aligned(classes))
    if confusion is not None:
        deliver(classifier.confusion.reset_index(allow_duplicates=True), confusion)
