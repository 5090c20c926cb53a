"""Fast optimal transport, Wasserstein maps, and substitutes from spectra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wassermap.errors import ConvergenceError as ConvergenceError
    from wassermap.errors import ConvergenceWarning as ConvergenceWarning
    from wassermap.errors import InputError as InputError
    from wassermap.errors import MissingExtraError as MissingExtraError
    from wassermap.evaluate.comparison import Comparison as Comparison
    from wassermap.evaluate.comparison import compare as compare
    from wassermap.io.annotated import embed_anndata as embed_anndata
    from wassermap.io.read import read_metadata as read_metadata
    from wassermap.io.read import read_samples as read_samples
    from wassermap.io.read import read_spectra as read_spectra
    from wassermap.io.samples import Samples as Samples
    from wassermap.io.write import write_spectra as write_spectra
    from wassermap.io.write import write_table as write_table
    from wassermap.library.findings import NoSubstituteWarning as NoSubstituteWarning
    from wassermap.library.library import Library as Library
    from wassermap.maps.charting import Charting as Charting
    from wassermap.maps.datasets import broken_swiss_roll as broken_swiss_roll
    from wassermap.maps.lpp import LPP as LPP
    from wassermap.maps.ppca import ProbabilisticPCA as ProbabilisticPCA
    from wassermap.maps.quality import MapQuality as MapQuality
    from wassermap.maps.quality import map_quality as map_quality
    from wassermap.maps.sne import SNE as SNE
    from wassermap.maps.tsne import TSNE as TSNE
    from wassermap.maps.wmap import WMap as WMap
    from wassermap.maps.wtsne import WtSNE as WtSNE
    from wassermap.report.comparison_page import write_comparison_page as write_comparison_page
    from wassermap.report.map_page import write_map_page as write_map_page
    from wassermap.report.panel_page import write_panel_page as write_panel_page
    from wassermap.report.plan_plot import plot_plan as plot_plan
    from wassermap.report.plots import plot_map as plot_map
    from wassermap.report.plots import plot_spectra as plot_spectra
    from wassermap.spectra.axis_steps import Bands as Bands
    from wassermap.spectra.axis_steps import ConvertAxis as ConvertAxis
    from wassermap.spectra.axis_steps import Resample as Resample
    from wassermap.spectra.recipe import Recipe as Recipe
    from wassermap.spectra.spectra import Spectra as Spectra
    from wassermap.spectra.value_steps import MSC as MSC
    from wassermap.spectra.value_steps import SNV as SNV
    from wassermap.spectra.value_steps import Absorbance as Absorbance
    from wassermap.spectra.value_steps import Detrend as Detrend
    from wassermap.spectra.value_steps import SavitzkyGolay as SavitzkyGolay
    from wassermap.transport.line import wasserstein_1d as wasserstein_1d
    from wassermap.transport.pairwise import pairwise_wasserstein as pairwise_wasserstein
    from wassermap.transport.result import Transport as Transport
    from wassermap.transport.solve import solve as solve
    from wassermap.transport.solve import solve_sample as solve_sample

# Each name is imported on first use, so that `import wassermap` costs nothing.
_HOMES = {
    "Absorbance": "spectra.value_steps",
    "Bands": "spectra.axis_steps",
    "Charting": "maps.charting",
    "Comparison": "evaluate.comparison",
    "ConvergenceError": "errors",
    "ConvergenceWarning": "errors",
    "ConvertAxis": "spectra.axis_steps",
    "Detrend": "spectra.value_steps",
    "InputError": "errors",
    "Library": "library.library",
    "LPP": "maps.lpp",
    "MSC": "spectra.value_steps",
    "MapQuality": "maps.quality",
    "MissingExtraError": "errors",
    "NoSubstituteWarning": "library.findings",
    "ProbabilisticPCA": "maps.ppca",
    "Recipe": "spectra.recipe",
    "Resample": "spectra.axis_steps",
    "SNE": "maps.sne",
    "SNV": "spectra.value_steps",
    "Samples": "io.samples",
    "SavitzkyGolay": "spectra.value_steps",
    "Spectra": "spectra.spectra",
    "TSNE": "maps.tsne",
    "Transport": "transport.result",
    "WMap": "maps.wmap",
    "WtSNE": "maps.wtsne",
    "broken_swiss_roll": "maps.datasets",
    "compare": "evaluate.comparison",
    "embed_anndata": "io.annotated",
    "map_quality": "maps.quality",
    "pairwise_wasserstein": "transport.pairwise",
    "plot_map": "report.plots",
    "plot_plan": "report.plan_plot",
    "plot_spectra": "report.plots",
    "read_metadata": "io.read",
    "read_samples": "io.read",
    "read_spectra": "io.read",
    "solve": "transport.solve",
    "solve_sample": "transport.solve",
    "wasserstein_1d": "transport.line",
    "write_comparison_page": "report.comparison_page",
    "write_map_page": "report.map_page",
    "write_panel_page": "report.panel_page",
    "write_spectra": "io.write",
    "write_table": "io.write",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
