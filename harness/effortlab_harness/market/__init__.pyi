# What `effortlab` may import from here. Each name is loaded when it is first used.

from .documents import document_files as document_files
from .fetch import download as download
from .fetch import save as save
from .fetch import tickers_in as tickers_in
from .news import COLUMNS as COLUMNS
from .news import read_news as read_news
from .panel import clean as clean
from .panel import load_panel as load_panel
from .panel import price_files as price_files
from .prices import read_prices as read_prices
from .scores import Entry as Entry
from .settings import MarketData as MarketData
from .sheets import TICKER_HEADERS as TICKER_HEADERS
from .sheets import find_files as find_files
from .sheets import plain as plain
from .summary import news_lines as news_lines
from .summary import price_lines as price_lines
