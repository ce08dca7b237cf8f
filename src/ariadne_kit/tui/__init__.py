"""`ariadne tui`: a full-screen view of the use cases in `app`. It holds no rules of its own.

`panes` draws lines and tables, `page` is what every screen shares, and `screens/` has the screens.
Textual runs on asyncio, so whatever blocks or needs Trio is sent to another thread.
"""

from .application import Interface, run_interface
from .workbench import TuiSettings

__all__ = ["Interface", "TuiSettings", "run_interface"]
