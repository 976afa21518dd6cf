"""What the walk-forward study asks: windows, features, requests and the reply contract."""
