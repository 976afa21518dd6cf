"""`effortlab view`: a store in a browser. It reads the documented views and changes nothing."""
