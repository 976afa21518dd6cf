"""One module for each page: its handlers, and the queries behind them."""
