#!/bin/sh
# A coding agent passes JSON on stdin, with the path of the session's transcript.
set -eu

transcript=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["transcript_path"])')
user-memory import "$transcript" --quiet
user-memory process --quiet
