"""The migration that opens wrappers and reports which release 0.3.0 pickled.

Those name each class by the module that then held it. Pickle looks for that in `sys.modules`, so
each such name leads to where its classes are now. Later pickles hold plain data.
"""

import sys
import types
from typing import Any

from fmeasure_keras.contest import _standings, _tasks
from fmeasure_keras.report import _label_scores, _mask_mistakes, _mistakes, _page, _trade_off
from fmeasure_keras.report._report import Report
from fmeasure_keras.runs import _results


class _OldReport(Report):
    """It kept the object of its page, where today's keeps the function that writes it."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        page = state.pop("_page", None)
        if page and (trade_off := page.trade_off.value):
            # Its points for other values of β were not what those values gave.
            trade_off.others[:] = [x for x in trade_off.others if "beta" not in x.options]
        self.__class__ = Report  # type: ignore[assignment]
        Report.__init__(self, **state, write_pages=page and page.html)


_old_reports = types.ModuleType("fmeasure_keras.rules._report")
vars(_old_reports)["Report"] = _OldReport

_MOVED = {
    "page._mask_mistakes": _mask_mistakes,
    "page._mistakes": _mistakes,
    "page._page": _page,
    "page._trade_off": _trade_off,
    "report._results": _results,
    "rules._label_scores": _label_scores,
    "rules._report": _old_reports,
    "rules._standings": _standings,
    "rules._tasks": _tasks,
}
sys.modules.update({f"fmeasure_keras.{name}": module for name, module in _MOVED.items()})
