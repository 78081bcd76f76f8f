#!/bin/sh
# A coding agent adds what this prints to its context.
exec user-memory show --max-tokens 2000 --quiet
