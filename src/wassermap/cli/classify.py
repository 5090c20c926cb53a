"""wassermap classify"""

from pathlib import Path
from typing import Any

import wassermap as wm
from wassermap.cli import flags
from wassermap.cli.flags import option
from wassermap.cli.output import check_paths, deliver, say, show


@flags.reads_scans
def classify(
    file: Path = flags.LIBRARY,
    spectra: Path = flags.SCANS,
    *,
    method: str = option("NAME", "svm, knn or plsda.", "svm"),
    output: Path | None = flags.RESULT,
    confusion: Path | None = option("FILE", "The confusion matrix, as a table."),
    reading: dict[str, Any],
) -> None:
    """Name the origin, or other class, of new scans, or say that it is none of these.

    Example: wassermap classify lots.wml new-scans/ -o origins.csv
    """
    from wassermap.display import aligned

    check_paths(file, {}, output, confusion)
    check_paths(spectra, reading, output, confusion)
    library = wm.Library.load(file)
    scans = library.read_scans(spectra, **reading)
    classifier = library.classifier(method=method)
    classes = classifier.predict(scans)
    say(*scans.notes, str(classifier), "")
    show(classes, output, lambda: aligned(classes))
    if confusion is not None:
        deliver(classifier.confusion.reset_index(allow_duplicates=True), confusion)
