"""Self-contained HTML pages: a trace's report, a comparison, and their index."""

from whywait_analytics.report.page import Page
from whywait_analytics.report.trace import report_of, report_page

__all__ = ["Page", "report_of", "report_page"]
