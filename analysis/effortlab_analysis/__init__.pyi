# What `effortlab` may import from here. Each name is loaded when it is first used.

from .kept import Kept as Kept
from .spreadsheet import csv_header as csv_header
from .spreadsheet import csv_lines as csv_lines
from .spreadsheet import print_csv as print_csv
from .spreadsheet import write_lines as write_lines
from .threads import in_threads as in_threads
