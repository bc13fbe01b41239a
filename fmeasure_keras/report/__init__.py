"""What a run leaves behind: its folder, its page, its figures and its table."""

from fmeasure_keras.report._figures import Material as Material
from fmeasure_keras.report._page import (
    DisplayedReport as DisplayedReport,
    Predictions as Predictions,
)
from fmeasure_keras.report._results import write_results as write_results
from fmeasure_keras.report._run_folder import RunFolder as RunFolder, run_folder as run_folder
from fmeasure_keras.report._table import print_report as print_report
