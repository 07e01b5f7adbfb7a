"""`rowgate ui`: the web app. Handlers read a request, call what the command line calls, and render."""
